import { ActionIcon, type ActionIconProps, type ElementProps, Tooltip } from "@mantine/core";
import type { LucideIcon } from "lucide-react";

type Props = ActionIconProps & ElementProps<"button", keyof ActionIconProps> & { label: string; icon: LucideIcon };

export function IconButton({ label, icon: Icon, ...props }: Props) {
  return (
    <Tooltip label={label}>
      <ActionIcon aria-label={label} bg={props.disabled ? "transparent" : undefined} {...props}>
        <Icon />
      </ActionIcon>
    </Tooltip>
  );
}
