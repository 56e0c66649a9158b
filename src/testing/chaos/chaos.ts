import { randomInt } from "node:crypto";
import { tmpdir } from "node:os";
import { redacted } from "../../cli/text.ts";
import { badOption } from "../../data/errors.ts";
import { Dice } from "../dice.ts";
import { Server } from "../services/server.ts";
import { type Audit, audit, inspect } from "./checks/audit.ts";
import { Findings } from "./checks/findings.ts";
import { Watch } from "./checks/watch.ts";
import { faultsNamed } from "./faults/table.ts";
import type { ChaosOptions } from "./options.ts";
import type { ChaosReport, Step } from "./report/report.ts";
import { Scene, Stuck } from "./scene.ts";
import { schedule, sift } from "./schedule.ts";
import { ChaosServers } from "./servers/servers.ts";
import { commandSubject } from "./subjects/command.ts";
import { pipelineSubject } from "./subjects/pipeline.ts";
import type { Setting, Subject } from "./subjects/subject.ts";
import { Trial } from "./trial.ts";

const LEAST = { seed: 0, duration: 1, count: 1, rate: 1, records: 0, partitions: 1, patience: 1, malformedEvery: 0 };

/** A reload refuses empty input, so it starts with this many records. */
const FIRST_RELOAD = 1000;

function check(options: ChaosOptions): void {
  if ("pipeline" in options === "command" in options) throw badOption("Give chaos either a pipeline or a command.");
  for (const [name, least] of Object.entries(LEAST)) {
    const value = (options as unknown as Record<string, number | undefined>)[name] ?? least;
    if (!Number.isInteger(value) || value < least || value >= 2 ** 31) {
      throw badOption(`${name} must be a whole number from ${least} to ${2 ** 31 - 1}, and is ${value}.`);
    }
  }
  if (options.faults?.length === 0) throw badOption("The list of faults is empty.");
  if (
    "pipeline" in options &&
    options.deterministic === false &&
    !options.afterwards &&
    Object.keys({ ...options.invariants, ...options.atEnd }).length === 0
  ) {
    throw badOption("A pipeline that is not deterministic needs an invariant, since its output cannot be compared.");
  }
}

async function offsetsOf({ feeds }: Subject): Promise<ChaosReport["offsets"]> {
  const ends = feeds.map(async ({ inlet, log }) => {
    const committed = (await inlet.offsets?.committed().catch(() => undefined)) ?? [];
    return committed.map((offset, partition) => ({ committed: offset, end: log[partition].length }));
  });
  return (await Promise.all(ends)).flat();
}

async function perform(
  options: ChaosOptions,
  given: Pick<Setting, "servers" | "folder" | "own">,
): Promise<ChaosReport> {
  const {
    seed = randomInt(2 ** 31),
    faults = ["all"],
    rate = 2000,
    records = 0,
    patience = 60_000,
    atEnd = {},
  } = options;
  const dice = new Dice(seed);
  const findings = new Findings();
  const checkpoints: Step[] = [];
  const progressed = (loaded: number) =>
    checkpoints.push({ at: Math.round(performance.now() - began), produced: scene.produced, loaded });
  const setting = { ...given, dice, findings, progressed };
  const subject = await ("command" in options
    ? commandSubject(options, setting)
    : pipelineSubject(options, setting, patience));
  const watch = new Watch(subject, findings, options.invariants);
  const scene: Scene = given.own(new Scene({ ...given, subject, watch, findings, rate, patience }));
  const began: number = performance.now();
  const trial = new Trial(scene, began, options.onFault);
  let leftOut: ChaosReport["leftOut"] = [];
  let audited: Audit = { tables: [], differences: [] };

  try {
    if (subject.reloads) await scene.produce(FIRST_RELOAD);
    scene.flow();
    scene.start();
    watch.start();
    await scene.caughtUp();
    const sifted = await sift(faultsNamed(faults), scene);
    leftOut = sifted.leftOut;
    for (const kind of schedule(sifted.kinds, options, dice)) {
      if (options.signal?.aborted) {
        findings.fail("fired", "The run was stopped before its last fault.");
        break;
      }
      await trial.inflict(kind, dice.fork());
    }
    await scene.rest();
    await scene.produce(records - subject.feeds[0].count);
    await subject.finish(scene);
    await watch.stop();
    await watch.read();
    audited = await audit(subject, findings, atEnd);
    if ("pipeline" in options) await inspect(subject, findings, options.afterwards);
    trial.conclude();
  } catch (error) {
    if (!(error instanceof Stuck)) throw error;
    const last = trial.faults.at(-1);
    findings.fail("progress", redacted(`${last ? `After ${last.kind}: ` : ""}${error.message}`.trim()));
  }
  await scene.close();
  if (watch.failure) throw watch.failure.error;
  watch.conclude(
    audited.tables.length > 0 ? Object.keys(atEnd).length + ("pipeline" in options && options.afterwards ? 1 : 0) : 0,
  );
  subject.conclude();

  const checks = findings.results();
  const problems = [...new Set(checks.flatMap((result) => result.problems))];
  return {
    version: 1,
    subject: redacted("command" in options ? options.command : String(options.pipeline)),
    seed,
    repeat: `chaos({ ...options, seed: ${seed} })`,
    passed: problems.length === 0,
    problems,
    checks,
    faults: trial.faults,
    drawn: trial.drawn,
    leftOut,
    checkpoints,
    records: scene.produced,
    ...audited,
    offsetMoves: watch.offsetMoves,
    offsets: await offsetsOf(subject),
    restarts: scene.restarts,
    duration: Math.round(performance.now() - began),
  };
}

/** See `chaos` in the index, which loads this when it is first used. */
export async function chaos(options: ChaosOptions): Promise<ChaosReport> {
  check(options);
  const cluster = faultsNamed(options.faults ?? ["all"]).some(({ kind }) => kind === "move-leaders");
  const servers = options.servers ?? new ChaosServers({ brokers: options.brokers ?? (cluster ? 3 : 1) });
  // It runs no program, and is here for its folder, which goes even if this process is killed.
  const scratch = new Server("chaos", tmpdir(), "SIGKILL");
  const owned: { close(): Promise<void> }[] = [];
  const own: Setting["own"] = (resource) => {
    owned.unshift(resource);
    return resource;
  };
  try {
    return await perform(options, { servers, folder: scratch.folder, own });
  } finally {
    // A run that broke off in the middle of a fault leaves it to be undone, for the scratch places to be removed.
    await servers.heal().catch(() => {});
    for (const resource of owned) await resource.close().catch(() => {});
    if (!options.servers) await servers.close();
    await scratch.close();
  }
}
