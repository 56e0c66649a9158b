import { messageOf } from "../data/errors.ts";
import type { ConnectedSource } from "../recovery/connections.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import type { Attempt } from "./attempt.ts";

/** Tells sources what has been decided, beside the run: a slow or failing source holds nothing up. */
export class Acknowledger {
  readonly #attempt: Attempt;
  readonly #sources: readonly ConnectedSource[];
  #newest: LedgerEntry | undefined;
  #sent: Promise<void> = Promise.resolve();
  #failing = false;

  constructor(attempt: Attempt, sources: readonly ConnectedSource[]) {
    this.#attempt = attempt;
    this.#sources = sources;
  }

  get sent(): Promise<void> {
    return this.#sent;
  }

  /** An entry that is still waiting is replaced by the newer one. */
  offer(entry: LedgerEntry): void {
    if (!this.#newest) this.#sent = this.#sent.then(() => this.#send());
    this.#newest = entry;
  }

  async #send(): Promise<void> {
    const { checkpoint, positions } = this.#newest as LedgerEntry;
    this.#newest = undefined;
    try {
      await this.#attempt.phase("acknowledge", checkpoint?.epoch ?? 0, () =>
        Promise.all(this.#sources.map(({ source, session }) => session.acknowledge?.(positions[source.id]))),
      );
      this.#failing = false;
    } catch (error) {
      const message = `Offsets were not committed, so lag tools will show too much. No data is at risk. ${messageOf(error)}`;
      if (!this.#failing) this.#attempt.notice("ACKNOWLEDGE_FAILED", message);
      this.#failing = true;
    }
  }
}
