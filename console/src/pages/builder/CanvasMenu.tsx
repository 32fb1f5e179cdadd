import { Box, Menu } from "@mantine/core";
import { Copy, Pencil, Trash2, Unlink } from "lucide-react";
import { inGroups, lookOf } from "../../graph/groups";
import type { Link } from "../../manifest/graph";
import type { Point } from "../../manifest/layout";
import { titleOf } from "../../ui/format";
import type { Builder } from "./useBuilder";

/** A right click: on a node, on a link, or on neither. */
export interface Clicked {
  at: Point;
  node?: string;
  link?: Link;
}

interface Props {
  clicked: Clicked;
  builder: Builder;
  onAdd: (kind: string) => void;
  onClose: () => void;
}

export function CanvasMenu({ clicked: { at, node, link }, builder, onAdd, onClose }: Props) {
  return (
    // The graph keeps `mousedown` to itself.
    <Menu
      opened
      onClose={onClose}
      position="bottom-start"
      offset={2}
      returnFocus={false}
      clickOutsideEvents={["pointerdown"]}
    >
      <Menu.Target>
        <Box
          component="button"
          aria-label="Menu"
          pos="fixed"
          left={at.x}
          top={at.y}
          w={1}
          h={1}
          p={0}
          opacity={0}
          bd={0}
        />
      </Menu.Target>
      <Menu.Dropdown miw={170}>
        {node !== undefined ? (
          <>
            <Menu.Item leftSection={<Pencil />} onClick={() => builder.startRenaming(node)}>
              Rename
            </Menu.Item>
            <Menu.Item leftSection={<Copy />} onClick={() => builder.duplicate(node)}>
              Duplicate
            </Menu.Item>
            <Menu.Item leftSection={<Trash2 />} onClick={() => builder.remove(node)}>
              Remove
            </Menu.Item>
          </>
        ) : link ? (
          <Menu.Item leftSection={<Unlink />} onClick={() => builder.disconnect(link)}>
            Disconnect
          </Menu.Item>
        ) : (
          inGroups(builder.kinds.values()).map(([group, kinds]) => {
            const { Icon, colour } = lookOf(group);
            return (
              <Menu.Sub key={group}>
                <Menu.Sub.Target>
                  <Menu.Sub.Item leftSection={<Icon color={colour} />}>{group}</Menu.Sub.Item>
                </Menu.Sub.Target>
                <Menu.Sub.Dropdown miw={170}>
                  {kinds.map(({ key }) => (
                    <Menu.Item key={key} onClick={() => onAdd(key)}>
                      {titleOf(key)}
                    </Menu.Item>
                  ))}
                </Menu.Sub.Dropdown>
              </Menu.Sub>
            );
          })
        )}
      </Menu.Dropdown>
    </Menu>
  );
}
