import { Checkbox, Modal, Radio, Stack, Text, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "wouter";
import { deletePackage, deleteResource, refreshResources, useResources } from "../api/resources";
import { type Manifest, packageOf } from "../manifest/types";
import { Confirmation } from "../ui/Confirmation";
import { forgetCopy } from "./useWorkingCopy";

const nameOf = ({ kind, metadata }: Manifest) => `${kind.toLowerCase()} ${metadata.name}`;

export function TeardownDialog({ resource, onClose }: { resource: Manifest; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [isWhole, setWhole] = useState(false);
  const [rmData, setRmData] = useState(false);
  const [typed, setTyped] = useState("");
  const packageName = packageOf(resource);
  const members = useResources().filter((other) => packageName && packageOf(other) === packageName);
  const name = isWhole ? packageName : resource.metadata.name;
  const teardown = useMutation({
    async mutationFn() {
      await (isWhole ? deletePackage(name, rmData) : deleteResource(resource.kind, name, rmData));
      for (const { kind, metadata } of isWhole ? members : [resource]) forgetCopy(kind, metadata.name);
      navigate("/");
      await refreshResources();
      onClose();
    },
  });
  return (
    <Modal opened onClose={onClose} title={`Tear down ${nameOf(resource)}?`}>
      <Stack>
        <Text size="sm">
          It stops, and its manifest is deleted. Its data stays, so deploying it again carries on from where it was.
        </Text>
        {members.length > 1 && (
          <Radio.Group
            aria-label="What to tear down"
            value={String(isWhole)}
            onChange={(value) => setWhole(value === "true")}
          >
            <Radio value="false" label={`Only ${nameOf(resource)}`} mb="xs" />
            <Radio
              value="true"
              label={`The whole package ${packageName}`}
              description={members.map(nameOf).join(", ")}
            />
          </Radio.Group>
        )}
        <Checkbox
          color="red.9"
          label="Delete the data too"
          description="A database's tables; a pipeline's progress, inboxes and streams. It cannot be undone."
          checked={rmData}
          onChange={() => setRmData(!rmData)}
        />
        {rmData && (
          <TextInput
            label={`Type ${name} to confirm`}
            autoComplete="off"
            value={typed}
            onChange={({ target }) => setTyped(target.value)}
          />
        )}
        <Confirmation
          request={teardown}
          disabled={rmData && typed !== name}
          onConfirm={() => teardown.mutate()}
          onCancel={onClose}
        >
          Tear down
        </Confirmation>
      </Stack>
    </Modal>
  );
}
