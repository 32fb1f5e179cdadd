import { Modal, Table } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { memo, useMemo, useRef, useState } from "react";
import type { Rows } from "../api/trials";
import "./Grid.css";

const ROW_HEIGHT = 26;

export const isNumeric = (type?: string | null) => /^(byte|short|int|long|real|float|decimal)/.test(type ?? "");

/** Widths come from some rows throughout, since only those in view are ever drawn. */
function templateOf({ columns, rows }: Rows) {
  const step = Math.ceil(rows.length / 200);
  const sample = rows.filter((_, index) => index % step === 0);
  const widths = columns.map(({ name, type }, index) => {
    const longest = Math.max(...sample.map((row) => row[index]?.length ?? 4));
    return Math.min(Math.max(longest, name.length + (type?.length ?? 0) + 1), 80);
  });
  return [String(rows.length).length, ...widths].map((width) => `calc(${width}ch + 26px)`).join(" ");
}

const Row = memo(function Row({ columns, rows, index }: Rows & { index: number }) {
  return (
    <div role="row" aria-rowindex={index + 2} data-index={index} style={{ top: (index + 1) * ROW_HEIGHT }}>
      <div role="rowheader" className="number">
        {index + 1}
      </div>
      {rows[index]?.map((cell, column) => (
        <div
          role="cell"
          key={column}
          className={isNumeric(columns[column]?.type) ? "number" : undefined}
          data-null={cell === null || undefined}
        >
          {cell?.slice(0, 200) ?? "null"}
        </div>
      ))}
    </div>
  );
});

/** Rows of text, of any number. A double click shows a row in full, and so does Enter for the top one. */
export function Grid({ label, columns, rows }: Rows & { label: string }) {
  const scroller = useRef<HTMLDivElement>(null);
  const [opened, setOpened] = useState<number>();
  const template = useMemo(() => templateOf({ columns, rows }), [columns, rows]);
  const virtual = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 8,
  });

  return (
    <>
      <div
        ref={scroller}
        role="table"
        aria-label={label}
        aria-rowcount={rows.length + 1}
        tabIndex={0}
        className="grid fill scroll"
        style={{ "--columns": template, "--row": `${ROW_HEIGHT}px` } as object}
        onDoubleClick={({ target }) =>
          setOpened(Number((target as Element).closest<HTMLElement>("[data-index]")?.dataset.index))
        }
        onKeyDown={({ key, currentTarget }) =>
          key === "Enter" && setOpened(Math.round(currentTarget.scrollTop / ROW_HEIGHT))
        }
      >
        <div role="rowgroup" style={{ height: virtual.getTotalSize() + ROW_HEIGHT }}>
          <div role="row" aria-rowindex={1} className="head">
            <div role="columnheader" className="number">
              #
            </div>
            {columns.map(({ name, type }, index) => (
              <div role="columnheader" key={index} className={isNumeric(type) ? "number" : undefined}>
                <b>{name}</b> {type}
              </div>
            ))}
          </div>
          {virtual.getVirtualItems().map(({ index }) => (
            <Row key={index} {...{ columns, rows, index }} />
          ))}
        </div>
      </div>
      {opened !== undefined && rows[opened] && (
        <WholeRow {...{ columns, rows }} index={opened} onClose={() => setOpened(undefined)} />
      )}
    </>
  );
}

function WholeRow({ columns, rows, index, onClose }: Rows & { index: number; onClose: () => void }) {
  const body = columns.map(({ name }, column) => [
    name,
    <code className="whole-cell">{rows[index]?.[column] ?? "null"}</code>,
  ]);
  return (
    <Modal opened onClose={onClose} title={`Row ${index + 1}`} size="xl">
      <Table data={{ head: ["Column", "Value"], body }} />
    </Modal>
  );
}
