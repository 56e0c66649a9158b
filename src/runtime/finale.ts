import { letterSource } from "../checkpoint/letter-source.ts";
import { OnceflowError } from "../data/errors.ts";
import type { Plan } from "../plan/plan.ts";
import { sortsOf } from "../plan/sorts.ts";
import type { ConnectedSource } from "../recovery/connections.ts";
import type { Dealer } from "./dealer.ts";
import type { Started } from "./start.ts";

/** A sort in a run that never ends would only grow. */
export function requireEndForSorts(plan: Plan, sources: readonly ConnectedSource[]): void {
  const [sort] = sortsOf(plan);
  const endless = sort !== undefined && sources.find(({ session }) => !session.finite);
  if (!endless) return;
  const message = `${sort} gives its rows when the input ends, and ${endless.source.id} is followed for ever. Pass --until-end, and leave out --follow.`;
  throw new OnceflowError("usage", "SORT_ENDLESS", message);
}

interface FinaleHost {
  /** Waits until a turn may be dealt, and tells whether the run is still reading. */
  room(): Promise<boolean>;
  changed(): void;
}

/** Counts the sources down. The last to end has each sort give its rows, over as many checkpoints as that takes. */
export class Finale {
  /** The sources that have not ended. */
  left: number;
  readonly #sorts: readonly string[];
  /** The pipeline's own dead letters end after all else. */
  readonly #outlasting: number;
  readonly #dealer: Dealer;
  readonly #host: FinaleHost;

  constructor({ plan, sources }: Pick<Started, "plan" | "sources">, dealer: Dealer, host: FinaleHost) {
    this.left = sources.length;
    this.#sorts = sortsOf(plan).filter((id) => !plan.script?.standIns.has(id));
    this.#outlasting = sources.filter(({ source }) => source.id === letterSource.id).length;
    this.#dealer = dealer;
    this.#host = host;
  }

  async ended(count: number): Promise<void> {
    for (const sort of this.left - count === this.#outlasting ? this.#sorts : []) {
      for (let more = true; more; more = await this.#dealer.flush(sort)) if (!(await this.#host.room())) return;
    }
    this.left -= count;
    this.#host.changed();
  }
}
