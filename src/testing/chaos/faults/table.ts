import { badOption } from "../../../data/errors.ts";
import { moveLeaders, restartBroker } from "./brokers.ts";
import { crashPostgres, failOver } from "./database.ts";
import type { Fault } from "./fault.ts";
import { freeze } from "./freeze.ts";
import { fullDatabaseDisk, fullStateDisk } from "./full-disk.ts";
import { KILLS_AT_POINTS, kill, killWorker } from "./kills.ts";
import { COMMIT_FAULTS, LINK_FAULTS } from "./links.ts";
import { corruptState, deleteState, rollBackState } from "./state.ts";

const PROCESS = { "kill-worker": killWorker, kill, freeze };
const STATE = { "delete-state": deleteState, "roll-back-state": rollBackState, "corrupt-state": corruptState };
const DISKS = { "full-state-disk": fullStateDisk, "full-database-disk": fullDatabaseDisk };
const DATABASE = { "crash-postgres": crashPostgres, "fail-over": failOver };
const BROKERS = { "restart-broker": restartBroker, "move-leaders": moveLeaders };

export const FAULTS = {
  ...PROCESS,
  ...KILLS_AT_POINTS,
  ...STATE,
  ...DISKS,
  ...LINK_FAULTS,
  ...COMMIT_FAULTS,
  ...DATABASE,
  ...BROKERS,
} satisfies Readonly<Record<string, Fault>>;

const GROUPS = {
  all: FAULTS,
  process: PROCESS,
  points: KILLS_AT_POINTS,
  state: STATE,
  disks: DISKS,
  links: LINK_FAULTS,
  commits: COMMIT_FAULTS,
  database: DATABASE,
  brokers: BROKERS,
};

export type FaultKind = keyof typeof FAULTS;

/** A fault, or a group of them. */
export type FaultName = FaultKind | keyof typeof GROUPS;

export const FAULT_KINDS = Object.keys(FAULTS) as readonly FaultKind[];

/** A fault that is asked for by its own name must fire. One of a group is left out where it does not apply. */
export function faultsNamed(names: readonly string[]): { readonly kind: FaultKind; readonly required: boolean }[] {
  return names.flatMap((name) => {
    const required = Object.hasOwn(FAULTS, name);
    if (!required && !Object.hasOwn(GROUPS, name)) {
      const known = `The groups are ${Object.keys(GROUPS).join(", ")}. The faults are ${FAULT_KINDS.join(", ")}.`;
      throw badOption(`There is no fault ${JSON.stringify(name)}. ${known}`);
    }
    const kinds = required ? [name] : Object.keys(GROUPS[name as keyof typeof GROUPS]);
    return kinds.map((kind) => ({ kind: kind as FaultKind, required }));
  });
}
