import { Anchor, Group, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { Link } from "wouter";

/** A page's title, with the way back. */
export function Crumbs({ title }: { title: string }) {
  useDocumentTitle(`${title} · Weir`);
  return (
    <Group gap={8} mr="xs" wrap="nowrap">
      <Anchor component={Link} href="/" c="dimmed" size="sm">
        Overview
      </Anchor>
      <Text c="dimmed" aria-hidden>
        /
      </Text>
      <Title fz="lg">{title}</Title>
    </Group>
  );
}
