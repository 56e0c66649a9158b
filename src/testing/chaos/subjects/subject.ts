import type { Dice } from "../../dice.ts";
import type { Output } from "../checks/compare.ts";
import type { Findings } from "../checks/findings.ts";
import type { Offsets } from "../checks/watch.ts";
import type { Trap } from "../child/messages.ts";
import type { Ground, Outlet, Snapshot } from "../connectors/kinds.ts";
import type { Feed } from "../feed.ts";
import type { Launch } from "../loader.ts";
import type { Scene } from "../scene.ts";
import { readWhenUp } from "../wait.ts";

/** One sink's scratch output. */
export interface Store {
  readonly id: string;
  /** Of its `SinkKind`. */
  readonly kind: string;
  /** One process at a time can open it, so it is read only at the end. */
  readonly embedded?: boolean;
  readonly gradual?: boolean;
  readonly outlet: Outlet;
  readonly targets: readonly string[];
  /** Those of the targets that are upserted or replaced, so that their counts do not tell a checkpoint. */
  readonly rewritten: readonly string[];
}

/** What a subject is set up with. */
export interface Setting extends Omit<Ground, "partitions"> {
  readonly dice: Dice;
  readonly findings: Findings;
  /** Has it closed after the run. */
  own<T extends { close(): Promise<void> }>(resource: T): T;
  /** The output has taken in this many records. */
  progressed(loaded: number): void;
}

/** What is being tested, with its scratch input and output. */
export interface Subject {
  /** The harness can see into a pipeline. A command is a closed box, and is restarted if it ends. */
  readonly kind: "pipeline" | "command";
  /** It replaces its tables, and is run again and again on all the input so far. */
  readonly reloads: boolean;
  readonly feeds: readonly Feed[];
  /** Those on the scratch PostgreSQL come first. */
  readonly stores: readonly Store[];
  /** The one that keeps the ledger, once a checkpoint has shown that. */
  readonly lead: Store | undefined;
  /** How far the output is known to have come, in records of all feeds. */
  readonly loaded: number;
  /** How far it can have come at most, just now. */
  mostLoaded(): Promise<number>;
  launch(state: string, trap?: Trap): Launch;
  /** Called at every read of a store. */
  observe(store: Store, snapshot: Snapshot, offsets: Offsets): Promise<void>;
  /** With the feeds at rest, lets the loader take in the rest and ends it. */
  finish(scene: Scene): Promise<void>;
  /** Judges what was observed. */
  conclude(): void;
  /** What the output should be, or undefined if that is not fixed. */
  undisturbed(): Promise<Output | undefined>;
}

export const inPostgres = ({ kind }: Store) => kind === "postgres";

/** The targets of a second sink get its number, since two may have the same name. */
export async function outputOf(stores: readonly Store[]): Promise<Output> {
  const output = new Map<string, Map<string, number>>();
  for (const [index, { kind, outlet, targets }] of stores.entries()) {
    for (const target of targets) {
      const rows = await readWhenUp(outlet, (snapshot) => snapshot.rows(target));
      output.set(index === 0 ? target : `${target} (${kind === "postgres" ? "database" : kind} ${index + 1})`, rows);
    }
  }
  return output;
}
