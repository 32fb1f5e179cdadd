import { EmptyState } from "@mantine/core";
import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

interface Props {
  icon: LucideIcon;
  title: string;
  hint?: string;
  /** What can be done about it. */
  children?: ReactNode;
}

export function Empty({ icon: Icon, title, hint, children }: Props) {
  return (
    <EmptyState
      size="sm"
      style={{ "--empty-state-indicator-size": "26px" }}
      p="xl"
      m="auto"
      variant="light"
      icon={<Icon />}
      title={title}
      description={hint}
    >
      {children && <EmptyState.Actions>{children}</EmptyState.Actions>}
    </EmptyState>
  );
}
