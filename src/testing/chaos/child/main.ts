import { createInterface } from "node:readline";
import { localLead } from "../../../checkpoint/local/lead.ts";
import { type Environment, system, type WorkerHandle } from "../../../runtime/environment.ts";
import type { Outcome, RunEvent } from "../../../runtime/events.ts";
import { runIn } from "../../../runtime/run.ts";
import { postgres } from "../../../sinks/postgres/postgres.ts";
import type { ScratchDatabase } from "../connectors/kinds.ts";
import { BRIEF, type Brief, type Command, NAMED_LEDGER, STATE_FOLDER } from "./messages.ts";
import { tapped, tell } from "./tap.ts";

const brief: Brief = JSON.parse(process.env[BRIEF] as string);
let { trap } = brief;
let workers: readonly WorkerHandle[] = [];
/** A reload may end before it notices that a worker has died, and then one of the next reload must. */
let doomed: number | undefined;

function killWorker(): void {
  if (doomed !== undefined) void workers[doomed % workers.length].kill();
}

const environment: Environment = {
  ...system,
  localLead: async (state) => tapped(localLead(state), STATE_FOLDER),
  spawn(program, count, died) {
    const handles = system.spawn(program, count, died);
    workers = handles;
    return handles;
  },
};

function onEvent(event: RunEvent): void {
  if (event.kind === "recovering") doomed = undefined;
  if (event.kind === "started") killWorker();
  if (event.kind === "started") tell({ kind: "started", state: event.state });
  else if (event.kind === "checkpoint") tell({ kind: "checkpoint", id: event.checkpoint.id });
  else if (event.kind === "notice") tell({ kind: "notice", code: event.code });
  else if (event.kind === "recovering")
    tell({ kind: "recovering", code: event.error.code, message: event.error.message });
  else if (event.kind === "phase" && trap?.point === `${event.edge}-${event.phase}`) {
    tell({ kind: "trapped", epoch: event.epoch });
    process.kill(process.pid, trap.signal);
    trap = undefined;
    tell({ kind: "thawed" });
  }
}

function detailOf(outcome: Outcome): string {
  if (outcome.kind === "failed") return outcome.error.message;
  return outcome.kind === "conflict" ? outcome.conflicts.map(({ what }) => what).join(" ") : "";
}

createInterface(process.stdin).on("line", (line) => {
  const command: Command = JSON.parse(line);
  if (command.kind === "trap") trap = command;
  else {
    doomed = command.worker;
    killWorker();
  }
});

const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());
const program = new URL("pipeline.js", import.meta.url);
const named = brief.places[NAMED_LEDGER] as ScratchDatabase | undefined;
const ledger = named && { sink: tapped(postgres(named.url).sink, NAMED_LEDGER) };
let outcome: Outcome;
do outcome = await runIn(environment, program, { ...brief.options, ledger, signal: stop.signal, onEvent });
while (brief.repeats && outcome.kind === "done");
tell({ kind: "ended", ending: outcome.kind, detail: detailOf(outcome) });
process.exit(0);
