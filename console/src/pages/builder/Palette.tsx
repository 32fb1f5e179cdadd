import { Box, Text, TextInput, UnstyledButton } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { Search } from "lucide-react";
import { type KeyboardEvent, useRef, useState } from "react";
import { inGroups, lookOf } from "../../graph/groups";
import { useCatalogue } from "../../manifest/schema";
import { titleOf } from "../../ui/format";

export const DRAGGED_KIND = "application/x-weir-kind";

/** The arrow keys go through the list, so that Tab can pass over it. */
function moveFocus(event: KeyboardEvent<HTMLElement>) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>("input, summary, [open] button")];
  stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
}

export function Palette({ onAdd }: { onAdd: (kind: string) => void }) {
  const all = [...useCatalogue().kinds.values()];
  const [search, setSearch] = useState("");
  const box = useRef<HTMLInputElement>(null);
  useHotkeys([["/", () => box.current?.select()]]);
  const has = (text: string) =>
    search
      .toLowerCase()
      .split(" ")
      .every((word) => text.toLowerCase().includes(word));
  const named = all.filter(({ key }) => has(key));
  // Descriptions mention other kinds, so they are searched only when no name fits.
  const groups = inGroups(
    named.length ? named : all.filter(({ group, description }) => has(`${group} ${description}`)),
  );

  function addFirst() {
    const found = groups.flatMap(([, kinds]) => kinds);
    const first = found.find(({ key }) => key.toLowerCase() === search.toLowerCase().replaceAll(" ", "")) ?? found[0];
    if (!search || !first) return;
    onAdd(first.key);
    setSearch("");
  }

  return (
    <Box component="section" aria-label="Palette" className="column side" w={208} onKeyDown={moveFocus}>
      <TextInput
        ref={box}
        type="search"
        size="xs"
        m="xs"
        aria-label="Search nodes"
        placeholder="Search nodes"
        leftSection={<Search />}
        value={search}
        onChange={({ target }) => setSearch(target.value)}
        onKeyDown={({ key }) => key === "Enter" && addFirst()}
      />
      <Box className="fill scroll" px={6} pb="xs">
        {groups.map(([group, kinds], index) => {
          const { Icon, colour } = lookOf(group);
          return (
            <Box component="details" open key={group} mb={6}>
              <Text
                component="summary"
                tabIndex={index ? -1 : 0}
                size="xs"
                fw={600}
                c="dimmed"
                px={8}
                py={4}
                style={{ cursor: "pointer" }}
              >
                {group}
              </Text>
              {kinds.map(({ key, description }) => (
                <UnstyledButton
                  key={key}
                  className="item"
                  tabIndex={-1}
                  title={description.replaceAll("`", "")}
                  style={{ cursor: "grab" }}
                  draggable
                  onDragStart={({ dataTransfer }) => dataTransfer.setData(DRAGGED_KIND, key)}
                  onClick={() => onAdd(key)}
                >
                  <Icon color={colour} />
                  {titleOf(key)}
                </UnstyledButton>
              ))}
            </Box>
          );
        })}
        {!groups.length && (
          <Text size="sm" c="dimmed" p="xs">
            No node fits that.
          </Text>
        )}
      </Box>
    </Box>
  );
}
