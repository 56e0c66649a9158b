import { readFile, writeFile } from "node:fs/promises";
import { messageOf } from "../../data/errors.ts";
import { type ChaosOptions, chaos, type FaultName, reportHtml } from "../../testing/chaos/index.ts";
import { faultLine, summaryText, TIMELINE_HEAD } from "../../testing/chaos/report/text.ts";
import { EXIT, usageError } from "../exit.ts";
import { fileJob } from "../job.ts";
import { stopSignal } from "../signals.ts";
import { print, redactedJson, shellQuoted, withoutPassword } from "../text.ts";
import type { ChaosFlags } from "./options.ts";

async function subjectOf(operands: readonly string[], flags: ChaosFlags): Promise<ChaosOptions> {
  const { command, sample, copyTables, nondeterministic, ledger, workers, checkpointEvery } = flags;
  if ((command === undefined) === (operands.length === 0)) {
    throw usageError("chaos takes either a pipeline file or --command, as in: onceflow chaos pipeline.ts");
  }
  if (command !== undefined) return { command };
  const { program: pipeline } = await fileJob({ command: "chaos", operands, flags: {}, argv: [] });
  const setup = flags.setup && (await readFile(flags.setup, "utf8").catch(cannot(`read ${flags.setup}`)));
  const input = sample ? "sample" : "generate";
  return { pipeline, input, copyTables, setup, deterministic: !nondeterministic, ledger, workers, checkpointEvery };
}

function cannot(what: string): (error: unknown) => never {
  return (error) => {
    throw usageError(`Cannot ${what}: ${messageOf(error)}`);
  };
}

export async function runChaos(
  operands: readonly string[],
  flags: ChaosFlags,
  argv: readonly string[],
): Promise<number> {
  const { seed, duration, count, rate, records, partitions, patience, brokers, json, html } = flags;
  const subject = await subjectOf(operands, flags);
  // A path that cannot be written should show before the run, and not after it.
  if (html) await writeFile(html, "", { flag: "a" }).catch(cannot(`write ${html}`));
  const show = json ? () => {} : print;
  let head = [TIMELINE_HEAD];
  show(["Starting scratch servers…"]);
  const found = await chaos({
    ...subject,
    ...{ seed, duration, count, rate, records, partitions, patience, brokers },
    faults: flags.faults as FaultName[] | undefined,
    invariants: Object.fromEntries(flags.invariant?.map((sql) => [sql, sql]) ?? []),
    signal: stopSignal(),
    onFault(fault) {
      show([...head, faultLine(fault)]);
      head = [];
    },
  });

  // In the same time, another run would get through more faults or fewer.
  const drawn = duration === undefined ? [] : ["--count", String(Math.max(1, found.drawn))];
  const isDuration = (word = "") => /^--duration(=|$)/.test(word);
  const words = argv.filter((word, index) => !isDuration(word) && argv[index - 1] !== "--duration");
  const seeded = seed === undefined ? ["--seed", String(found.seed)] : [];
  const repeat = ["onceflow", ...words, ...seeded, ...drawn].map(withoutPassword).map(shellQuoted).join(" ");
  const report = { ...found, repeat };
  if (html) await writeFile(html, reportHtml(report));
  print(json ? [redactedJson(report)] : ["", summaryText(report)]);
  return report.passed ? EXIT.done : EXIT.fault;
}
