import { retentionDeadlines } from "../../recovery/risks.ts";
import type { Positions, Source, SourceProgress, SourceSession } from "../../sources/source.ts";
import { Attempt } from "../attempt.ts";
import type { RunState } from "../run-state.ts";
import type { Started } from "../start.ts";
import { every } from "./lookout.ts";

/** In milliseconds. */
const LOOK_EVERY = 2000;

/**
 * Tells the lag and the time left by retention from a passing error until reading begins again. The run's own
 * sessions are closed then, and its starts end at the first server that is down, so this connects to the sources alone.
 */
export class Vigil {
  readonly #state: RunState;
  readonly #memos = new Map<string, Map<string, unknown>>();
  #last: Pick<Started, "sources" | "committer"> | undefined;
  #outage: Attempt | undefined;

  constructor(state: RunState) {
    this.#state = state;
  }

  reading({ sources, committer }: Started): void {
    this.end();
    this.#last = { sources, committer };
  }

  begin(): void {
    const last = this.#last;
    if (this.#outage || !last?.sources.some(({ session }) => grows(session))) return;
    const { environment, settings } = this.#state;
    const outage = new Attempt(environment.clock, (event) => settings.onEvent?.(event));
    this.#outage = outage;
    void every(outage, LOOK_EVERY, async () => {
      const look = new Attempt(outage.clock, outage.emit);
      const end = () => look.fail(outage.signal.reason);
      outage.signal.addEventListener("abort", end);
      await look.run(() => this.#look(look, last)).finally(() => outage.signal.removeEventListener("abort", end));
    });
  }

  end(): void {
    void this.#outage?.close();
    this.#outage = undefined;
  }

  async #look(look: Attempt, { sources, committer }: Pick<Started, "sources" | "committer">): Promise<void> {
    const progress: Record<string, SourceProgress> = {};
    const positions: Record<string, Positions> = {};
    const connected = [];
    for (const { node, source, session: closed } of sources) {
      progress[source.id] = closed.progress();
      if (!grows(closed)) continue;
      const session = await this.#connect(look, source);
      const { lag, positions: from } = await session.inspect(committer.entry.positions[source.id]);
      const left = Object.values(lag.partitions).reduce((sum, some) => sum + some, 0);
      progress[source.id] = { unit: lag.unit, done: 0, left };
      positions[source.id] = from;
      connected.push({ node, source, session });
    }
    look.emit({ kind: "progress", records: this.#state.committed.records, finite: false, sources: progress });
    look.emit({ kind: "retention", deadlines: await retentionDeadlines({ sources: connected }, positions) });
  }

  async #connect({ signal, own }: Attempt, source: Source): Promise<SourceSession> {
    const { name: pipeline, settings } = this.#state;
    // The run's own memos belong to its sessions, one of which may be starting.
    const memo = this.#memos.get(source.id) ?? new Map();
    this.#memos.set(source.id, memo);
    return own(await source.connect({ pipeline, until: settings.until, memo, signal, notice: () => undefined }));
  }
}

function grows(session: SourceSession): boolean {
  return !session.finite && !!session.measure;
}
