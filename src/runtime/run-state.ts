import { isDeepStrictEqual } from "node:util";
import { invariant, type OnceflowError } from "../data/errors.ts";
import { commonest } from "../data/tally.ts";
import type { Schema } from "../data/types.ts";
import type { Claim, LedgerEntry, Totals } from "../sinks/ledger.ts";
import type { Environment } from "./environment.ts";
import type { Outcome } from "./events.ts";
import type { Program } from "./options.ts";
import type { Settings } from "./settings.ts";

export const NOTHING: Totals = { records: 0, rows: 0, deadLetters: 0 };

export function minus(a: Totals, b: Totals): Totals {
  const less = (of: keyof Totals) => Math.max(0, a[of] - b[of]);
  return { records: less("records"), rows: less("rows"), deadLetters: less("deadLetters") };
}

const REASONS_COUNTED = 1000;

/** What a run remembers from one attempt to the next. */
export class RunState {
  readonly program: Program;
  readonly settings: Settings;
  readonly environment: Environment;
  readonly run: string;
  readonly memos = new Map<string, Map<string, unknown>>();
  /** By source id, every schema that a decoder has asked for. */
  readonly found: Record<string, Schema[]> = {};
  /**
   * A guest only replays dead letters. It reads no source, and commits under the claim that it finds, so it evicts
   * nobody: of two checkpoints with one parent, the ledger takes the first.
   */
  readonly guest: boolean;
  name: string;
  claim: Claim | undefined;
  /** The kind of the lead. */
  lead: string | undefined;
  /** Where the sources began, in case the lead goes back to before the first claim. */
  startPoints: LedgerEntry["positions"] = {};
  /** The checkpoint with which this run has tried to end a reload. */
  reloaded: string | undefined;
  /** Every server has answered at least once. */
  reached = false;
  failures = 0;
  committed = NOTHING;
  #before: Totals | undefined;
  readonly #reasons = new Map<string, number>();
  readonly #began: number;
  #registryFailedAt: number | undefined;
  #foundMore = false;
  #troubledSince: number | undefined;
  /** An earlier run may have left a note too. */
  #noted = true;

  constructor(program: Program, settings: Settings, environment: Environment, guest = false) {
    this.guest = guest;
    this.program = program;
    this.settings = settings;
    this.environment = environment;
    this.run = environment.randomId();
    this.name = settings.name ?? "";
    this.#began = environment.clock.elapsed();
  }

  /** For how long it has tried a server that may never have answered. A registry is first asked for the first record. */
  unreachedFor({ code }: OnceflowError): number | undefined {
    const now = this.environment.clock.elapsed();
    if (!this.reached) return now - this.#began;
    if (code !== "REGISTRY_UNAVAILABLE" || this.committed.records > 0) return undefined;
    this.#registryFailedAt ??= now;
    return now - this.#registryFailedAt;
  }

  /** Counts by the ledger, so that a COMMIT whose answer was lost counts too. */
  saw({ totals }: LedgerEntry, refused: readonly { reason: string }[] = []): void {
    if (!this.#before || totals.records < this.#before.records) this.#before = totals;
    this.committed = minus(totals, this.#before);
    for (const { reason } of refused) {
      const count = this.#reasons.get(reason) ?? 0;
      if (count > 0 || this.#reasons.size < REASONS_COUNTED) this.#reasons.set(reason, count + 1);
    }
  }

  progressed(): void {
    this.failures = 0;
    this.#troubledSince = undefined;
    if (this.#noted && !this.guest) this.environment.noteTrouble?.(this.settings.state, this.name, undefined);
    this.#noted = false;
  }

  /** Leaves word for `status`. A mistaken copy, which gives up before it claims, has nothing to say of the pipeline. */
  troubled({ code, message }: OnceflowError, retrying: boolean): void {
    if (this.guest || !(retrying || this.claim || this.#troubledSince)) return;
    const at = this.environment.clock.now();
    this.#troubledSince ??= at;
    const trouble = { code, message, since: this.#troubledSince, at, failures: this.failures, retrying };
    this.environment.noteTrouble?.(this.settings.state, this.name, trouble);
    this.#noted = true;
  }

  find(source: string, schema: Schema): void {
    const known = this.found[source] ?? [];
    if (known.some((other) => isDeepStrictEqual(other, schema))) return;
    this.found[source] = [...known, schema];
    this.#foundMore = true;
  }

  /** Planning again for a schema that was asked for before would never end. */
  replan(): void {
    invariant(this.#foundMore, "the pipeline did not take up the wider schema that its records need");
    this.#foundMore = false;
  }

  get summary(): Pick<Outcome, "pipeline" | "lead" | "committed" | "reasons"> {
    return {
      pipeline: this.name,
      lead: this.lead,
      committed: this.committed,
      reasons: commonest(this.#reasons),
    };
  }
}
