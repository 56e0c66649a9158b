import { Option } from "commander";
import { positive, repeatable, text } from "../flags.ts";
import { uiOption } from "../observe/flags.ts";

export interface DevFlags {
  readonly cache?: readonly string[];
  readonly refresh?: string | true;
  readonly clear?: string | true;
  readonly from?: string;
  readonly rows?: number;
  readonly once?: boolean;
  readonly json?: boolean;
  readonly state?: string;
  readonly ui?: string | boolean;
}

export function devOptions(): Option[] {
  return [
    new Option("--cache <step>", "keep this step's output, and run nothing before it (can be repeated)").argParser(
      repeatable,
    ),
    new Option("--refresh [step]", "record a cached step again, or all of them"),
    new Option("--clear [step]", "delete a step's cache, or all of them"),
    new Option("--from <step>", "cache this step's input, and run from there").argParser(text),
    new Option("--rows <n>", "how many rows to read and to cache (default: 10,000)").argParser(positive),
    new Option("--once", "preview once and exit"),
    new Option("--json", "print each preview as one JSON object"),
    new Option("--state <dir>", "the folder that holds the cache (default: .onceflow)").argParser(text),
    uiOption(),
    new Option("--no-ui", "serve no dashboard"),
  ];
}
