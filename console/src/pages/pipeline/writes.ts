import type { Node } from "../../manifest/types";

export const tablesWritten = (nodes: Node[]) =>
  nodes.flatMap((node) => (node.writeDatabase ? [node.writeDatabase as { database: string; table: string }] : []));
