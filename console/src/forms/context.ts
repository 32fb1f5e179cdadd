import { createContext } from "react";
import type { Fault } from "../manifest/faults";
import type { Options } from "../manifest/types";

/** What a control may need to know of the whole form. */
export const FormContext = createContext({ value: {} as Options, faults: [] as Fault[], isReadOnly: false });
