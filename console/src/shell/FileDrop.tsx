import { Overlay, Paper } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { FileUp } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { useFiles } from "../editing/files";
import { Empty } from "../ui/Empty";

/** A file of data that is dropped anywhere opens the import wizard, and a file of manifests opens their editors. */
export function FileDrop() {
  const [location, navigate] = useLocation();
  const opening = useMutation({
    mutationFn: async (file: File) => (await import("../editing/openManifests")).openManifests(file),
    onSuccess: (pages) => navigate(pages.find((page) => page !== location) ?? "/"),
    meta: { failure: "Not opened" },
  });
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
    if (/\.ya?ml$/i.test(dropped.name)) return opening.mutate(dropped);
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
