import { asWritten, editorOf } from "../manifest/types";
import { parseManifests } from "../manifest/yaml";
import { editedNames, startCopy } from "./useWorkingCopy";

/** Makes each Pipeline and Database in a YAML file an unsaved edit, and gives the pages on which they are edited. */
export async function openManifests(file: File) {
  const manifests = parseManifests(await file.text());
  if (!manifests.length) throw new Error("It has no Pipeline or Database.");
  const busy = manifests.find(({ kind, metadata }) => editedNames(kind).includes(metadata.name));
  if (busy) throw new Error(`Save or discard your edits to ${busy.metadata.name} first.`);
  manifests.map(asWritten).forEach(startCopy);
  return manifests.map(({ kind, metadata }) => editorOf(kind, metadata.name));
}
