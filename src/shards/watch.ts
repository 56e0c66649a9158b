import { classify, type OnceflowError } from "../data/errors.ts";
import { wrongShards } from "../recovery/shards.ts";
import { abortable, sleep, systemClock } from "../runtime/clock.ts";
import type { ShardLedger } from "../sinks/ledger.ts";
import { layoutOf } from "./layout.ts";
import type { Site } from "./site.ts";
import type { View } from "./view.ts";

/** Looks at all shards' entries again and again, for a whole process. */
export class Watch {
  readonly #site: Site;
  readonly #ledger: ShardLedger;
  /** Those who wait for a view that has not been begun yet. */
  #waiting: ((view: View) => void)[] = [];
  #unansweredSince: number | undefined;

  constructor(site: Site, ledger: ShardLedger) {
    this.#site = site;
    this.#ledger = ledger;
  }

  /** For how many milliseconds the lead has not answered. */
  get silence(): number {
    return systemClock.elapsed() - (this.#unansweredSince ?? Infinity);
  }

  /** A view that is begun after this call. */
  next(signal: AbortSignal): Promise<View> {
    return abortable(signal, new Promise((resolve) => this.#waiting.push(resolve)));
  }

  /** Goes on until the signal is aborted, or gives the error that no shard could get past. */
  async run(every: number, finite: boolean, signal: AbortSignal): Promise<OnceflowError | undefined> {
    const site = this.#site;
    const timed = site.inputs.filter(({ id }) => site.clocks.some(({ sources }) => sources.includes(id)));
    const watched = site.layout ? [...timed, ...(finite ? site.shuffles : [])] : [];
    for (; !signal.aborted; await sleep(systemClock, every, signal)) {
      const waiting = this.#waiting.splice(0);
      try {
        this.#unansweredSince ??= systemClock.elapsed();
        const standings = await this.#ledger.read();
        this.#unansweredSince = undefined;
        const layout = layoutOf(standings[0]?.entry);
        if (layout?.id !== site.layout?.id) return wrongShards(layout?.count ?? 1, site.count);
        const view = { standings, ends: await site.ends(watched, "highWatermark") };
        for (const resolve of waiting) resolve(view);
      } catch (thrown) {
        const error = classify(thrown);
        if (error.kind !== "passing") return error;
        this.#waiting.push(...waiting);
      }
    }
    return undefined;
  }
}
