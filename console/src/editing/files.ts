// The user's own files. A browser cannot keep them over a reload.

import { create } from "zustand";

interface Files {
  /** The one that the import wizard is to read. */
  dropped?: File;
  /** By pipeline and then by reader: what it reads in a test. */
  samples: Record<string, Record<string, File>>;
  /** By pipeline: the file that it was made for, which is uploaded once it is deployed. */
  waiting: Record<string, File | undefined>;
}

export const useFiles = create<Files>()(() => ({ samples: {}, waiting: {} }));

export const setSample = (pipeline: string, reader: string, file: File) =>
  useFiles.setState(({ samples }) => ({
    samples: { ...samples, [pipeline]: { ...samples[pipeline], [reader]: file } },
  }));

export const setWaiting = (pipeline: string, file?: File) =>
  useFiles.setState(({ waiting }) => ({ waiting: { ...waiting, [pipeline]: file } }));
