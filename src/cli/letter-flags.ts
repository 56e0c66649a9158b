import { Option } from "commander";
import { instant, positive, text } from "./flags.ts";

export interface LetterFlags {
  readonly id?: readonly string[];
  readonly after?: string;
  readonly step?: string;
  readonly reason?: string;
  readonly since?: string;
  readonly before?: string;
  readonly limit?: number;
  readonly out?: string;
  readonly from?: string;
  readonly at?: string;
}

const ids = (what: string) =>
  new Option("--id <ids>", what).argParser((value, earlier: string[] = []) => [...earlier, ...text(value).split(",")]);
const json = (what: string) => new Option("--json", what);
const limit = (what: string) => new Option("--limit <n>", what).argParser(positive);

const filters = () =>
  [
    ids("only these, with commas between"),
    new Option("--after <id>", "only those after this one").argParser(text),
    new Option("--step <step>", "only those that this step refused").argParser(text),
    new Option("--reason <text>", "only those whose reason contains this").argParser(text),
    new Option("--since <time>", "only those refused at this time or later").argParser(instant),
    new Option("--before <time>", "only those refused before this time").argParser(instant),
  ].map((option) => option.helpGroup("Choosing letters:"));

/** The subcommands of `onceflow dead-letters`, each with its summary and its own options. */
export function letterCommands() {
  return [
    ["list", "list them, oldest first", [limit("how many (default: 20)"), json("print JSON Lines"), ...filters()]],
    ["show", "show one in full", [ids("which one"), json("print JSON")]],
    [
      "export",
      "write them as JSON Lines or CSV, to read or to correct",
      [
        new Option("--out <file>", "a new .jsonl or .csv file (default: standard output)").argParser(text),
        limit("how many (default: all)"),
        ...filters(),
      ],
    ],
    [
      "replay",
      "send them in again at the step that refused them",
      [
        new Option("--from <file>", "replay the letters of this export, as corrected there").argParser(text),
        new Option("--at <step>", "the step that has taken the place of theirs").argParser(text),
        json("print one JSON object"),
        ...filters(),
      ],
    ],
    ["discard", "delete them", [new Option("--yes", "go ahead"), ...filters()]],
  ] as const;
}
