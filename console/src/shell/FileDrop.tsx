import { Overlay, Paper } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { FileUp } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { useFiles } from "../editing/files";
import { Empty } from "../ui/Empty";

/** A file that is dropped anywhere opens the import wizard. */
export function FileDrop() {
  const [, navigate] = useLocation();
  const [isOver, setOver] = useState(false);
  useWindowEvent("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    setOver(true);
  });
  useWindowEvent("dragleave", (event) => event.relatedTarget || setOver(false));
  useWindowEvent("drop", (event) => {
    const dropped = event.dataTransfer?.files[0];
    setOver(false);
    if (!dropped) return;
    event.preventDefault();
    useFiles.setState({ dropped });
    navigate("/import");
  });
  return (
    isOver && (
      <Overlay fixed center blur={2} backgroundOpacity={0.25} style={{ pointerEvents: "none" }}>
        <Paper shadow="lg" px="xl">
          <Empty icon={FileUp} title="Drop the file to import it" />
        </Paper>
      </Overlay>
    )
  );
}
