import { Button, Group, Popover, Text, TextInput, useComputedColorScheme, useMantineColorScheme } from "@mantine/core";
import { ChevronDown, LogOut, Moon, Sun } from "lucide-react";
import { Link, useLocation } from "wouter";
import { usePermissions } from "../api/resources";
import { useSession } from "../api/session";
import { IconButton } from "../ui/IconButton";
import logo from "./logo.svg";

export function TopBar({ staleBecause }: { staleBecause?: string }) {
  const can = usePermissions();
  const { setColorScheme } = useMantineColorScheme({ keepTransitions: true });
  const isDark = useComputedColorScheme() === "dark";
  return (
    <Group component="header" className="bar top-bar" gap="xs" wrap="nowrap">
      <img src={logo} alt="" width={24} height={24} />
      <Text fw={650} size="lg" mr="md">
        Weir
      </Text>
      <Group component="nav" gap={4} mr="auto" wrap="nowrap">
        <TopLink href="/" label="Overview" />
        {can.edit && <TopLink href="/import" label="Import" />}
        {can.query && <TopLink href="/query" label="Query" />}
      </Group>
      {staleBecause && (
        <Text role="alert" c="var(--bad)" size="sm" truncate>
          Not live. {staleBecause}
        </Text>
      )}
      <NamespacePicker />
      <IconButton
        label={isDark ? "Light theme" : "Dark theme"}
        icon={isDark ? Sun : Moon}
        onClick={() => setColorScheme(isDark ? "light" : "dark")}
      />
      <IconButton label="Sign out" icon={LogOut} onClick={() => useSession.setState({ token: "", isRefused: false })} />
    </Group>
  );
}

function TopLink({ href, label }: { href: string; label: string }) {
  const [location] = useLocation();
  return (
    <Link href={href} className="top-link" aria-current={location === href ? "page" : undefined}>
      {label}
    </Link>
  );
}

function NamespacePicker() {
  const namespace = useSession((session) => session.namespace);
  const choose = (form: FormData) => void useSession.setState({ namespace: String(form.get("namespace")).trim() });
  return (
    <Popover position="bottom-end" shadow="md" trapFocus returnFocus>
      <Popover.Target>
        <Button variant="subtle" color="gray" rightSection={<ChevronDown />}>
          {namespace || "Default namespace"}
        </Button>
      </Popover.Target>
      <Popover.Dropdown>
        <form action={choose}>
          <TextInput
            name="namespace"
            label="Namespace"
            description="Leave it empty for the server's own."
            defaultValue={namespace}
          />
          <Button type="submit" mt="sm">
            Switch
          </Button>
        </form>
      </Popover.Dropdown>
    </Popover>
  );
}
