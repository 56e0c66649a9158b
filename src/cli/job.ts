import { existsSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, extname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { RunOptions } from "../runtime/options.ts";
import { OWN_CODE, ownModule } from "../runtime/own-code.ts";
import { postgres } from "../sinks/postgres/postgres.ts";
import { usageError } from "./exit.ts";
import type { Flags } from "./flags.ts";
import { loadOptions } from "./load/flags.ts";
import { shellQuoted, withoutPassword } from "./text.ts";

export interface Invocation {
  readonly command: string;
  readonly operands: readonly string[];
  readonly flags: Flags;
  /** All arguments, as typed. */
  readonly argv: readonly string[];
}

/** A pipeline as the command line names it. */
export interface Job {
  readonly program: string | URL;
  readonly options: RunOptions;
  /** The command that runs it. */
  readonly verb: "load" | "run";
  /** Lines that give another command on the same pipeline, ready to be pasted into a shell. */
  suggest(purpose: string, command: string, ...more: string[]): string[];
}

const MODULE = /^\.[cm]?[jt]s$/;

function passwordVariable(url: string, target: string | undefined): string | undefined {
  if (/^plugin:/i.test(url)) return undefined;
  if (url === target && /^https?:/i.test(url)) return "HTTP_SINK_AUTHORIZATION";
  if (/^(--registry=)?https?:/i.test(url)) return "SCHEMA_REGISTRY_PASSWORD";
  return /^kafka:/i.test(url) ? "KAFKA_PASSWORD" : "PGPASSWORD";
}

function job(
  { flags, argv, operands, command: typed }: Invocation,
  verb: Job["verb"],
  program: Job["program"],
  own?: RunOptions,
): Job {
  const { state, checkpointEvery, workers, drain, maxRejected, connectTimeout } = flags;
  const { shards, sessionTimeout, connections } = flags;
  const until = flags.untilEnd ? "end" : flags.follow ? "follow" : undefined;
  const name = flags.name ?? own?.name;
  const ledger = flags.ledger === undefined ? undefined : postgres(flags.ledger);
  return {
    program,
    verb,
    options: {
      ...own,
      shards,
      sessionTimeout,
      connections,
      name,
      state,
      ledger,
      checkpointEvery,
      workers,
      until,
      drain,
      maxRejected,
      connectTimeout,
    },
    suggest(purpose, command, ...more) {
      const given = argv
        .slice(argv.indexOf(typed.split(" ").at(-1) as string) + 1)
        .filter((word) => !["--yes", "--json"].includes(word));
      const foreign = (word = "") => command !== typed && /^--(to|keep|by)(=|$)/.test(word);
      const words = given.filter(
        (word, i) => !foreign(word) && !(foreign(given[i - 1]) && !given[i - 1].includes("=")),
      );
      const shown = words.map(withoutPassword);
      const launcher = process.env.npm_command === "exec" ? ["npx", "onceflow"] : ["onceflow"];
      const end = shown.includes("--") ? shown.indexOf("--") : shown.length;
      const line = [...launcher, ...command.split(" "), ...shown.toSpliced(end, 0, ...more)].map(shellQuoted).join(" ");
      const hidden = words.filter((word, index) => word !== shown[index]);
      const variables = hidden.flatMap((url) => passwordVariable(url, operands[1]) ?? []);
      const otherwise = variables.length > 0 ? `, or set ${variables.join(" and ")}` : "";
      const note = hidden.length > 0 ? ` (put the password back${otherwise})` : "";
      return [`${purpose}${note}:`, `  ${line}`];
    },
  };
}

export async function loadJob(invocation: Invocation): Promise<Job> {
  const { describeLoad } = await import("./load/arguments.ts");
  const { importPlugin, pluginOf } = await import("../load/targets/plugin.ts");
  const module = pluginOf(invocation.operands[1]);
  const program = ownModule(`cli/load/${module === undefined ? "" : "plugin-"}pipeline`);
  if (module !== undefined) {
    await importPlugin(module);
    program.searchParams.set("module", module);
  }
  const { config } = invocation.flags;
  const tables = config === undefined ? undefined : await (await import("./load/config.ts")).readConfig(config);
  return job(invocation, "load", program, describeLoad(invocation, tables));
}

export async function fileJob(invocation: Invocation): Promise<Job> {
  const { command, operands, flags } = invocation;
  if (operands.length !== 1) {
    throw usageError(
      `${command} takes one pipeline file, as in: onceflow ${command} pipeline.ts. For a source and a target, use onceflow load.`,
    );
  }
  const [file] = operands;
  if (!MODULE.test(extname(file))) {
    throw usageError(
      `${file} is not a pipeline file, whose name ends in .ts or .js. To name a load, give SOURCE TARGET --table NAME.`,
    );
  }
  if (!existsSync(file) || !statSync(file).isFile()) throw usageError(`There is no file ${resolve(file)}.`);
  const misplaced = loadOptions().find((option) => option.attributeName() in flags);
  if (misplaced) throw usageError(`${misplaced.long} belongs to a load. A pipeline file says that in its code.`);
  const path = realpathSync(file);
  await handOver(path);
  return job(invocation, "run", path);
}

/** A load or a pipeline file, told apart by the number of operands. */
export async function jobOf(invocation: Invocation): Promise<Job> {
  if (invocation.operands.length === 0) {
    throw usageError(
      `${invocation.command} takes the arguments of load (SOURCE TARGET --table NAME) or of run (FILE).`,
    );
  }
  return invocation.operands.length === 1 ? fileJob(invocation) : loadJob(invocation);
}

/** If the file imports another install of Onceflow, that one's command line takes over, and ends the process. */
async function handOver(file: string): Promise<void> {
  const require = createRequire(file);
  let manifest: string;
  try {
    manifest = require.resolve("onceflow/package.json");
  } catch {
    return;
  }
  if (realpathSync(manifest) === realpathSync(fileURLToPath(new URL("../package.json", OWN_CODE)))) return;
  await import(pathToFileURL(join(dirname(manifest), require(manifest).bin.onceflow)).href);
}
