import { Option } from "commander";
import { text } from "../flags.ts";

export interface BatchFlags {
  readonly staged?: boolean;
  readonly spool?: string;
  readonly retry?: boolean;
}

/** The options of `run` for staged runs and workflows. */
export function batchOptions(): Option[] {
  return [
    new Option("--staged", "run one step at a time, and keep what each gives until the run succeeds").conflicts([
      "follow",
      "ui",
      "debug",
      "break",
    ]),
    new Option("--spool <dir>", "where --staged keeps that (default: the state folder)").argParser(text),
    new Option("--retry", "go on with a workflow's last run from its failed actions"),
  ].map((option) => option.helpGroup("Batch work:"));
}
