import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { memo } from "react";
import { titleOf } from "../ui/format";
import { Prose } from "../ui/Prose";
import { lookOf } from "./groups";

/** What is said under a node. */
export type Remark = {
  problem?: string;
  figures?: string;
};

export type Card = Node<Remark & { kind: string; group?: string; hasInput: boolean; hasOutput: boolean }>;

export const NodeCard = memo(
  function NodeCard({ id, data, isConnectable }: NodeProps<Card>) {
    const { Icon, colour } = lookOf(data.group);
    return (
      <div className="card" data-problem={!!data.problem || undefined}>
        {data.hasInput && <Handle type="target" position={Position.Left} isConnectable={isConnectable} />}
        <span className="card-icon" style={{ color: colour }}>
          <Icon />
        </span>
        <div className="fill">
          <div className="card-name">{id}</div>
          <div className="card-kind">{titleOf(data.kind)}</div>
        </div>
        {data.hasOutput && <Handle type="source" position={Position.Right} isConnectable={isConnectable} />}
        <div className="card-remark">
          <Prose>{data.problem ?? data.figures ?? ""}</Prose>
        </div>
      </div>
    );
  },
  // A card that is dragged looks the same wherever it is.
  (before, now) => before.data === now.data && before.isConnectable === now.isConnectable,
);
