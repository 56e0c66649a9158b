import { counted, grouped } from "../../../cli/text.ts";
import { DEAD_LETTERS, type Proposal } from "../child/messages.ts";
import type { Feed } from "../feed.ts";
import type { Findings } from "./findings.ts";
import type { Offsets } from "./watch.ts";

type Counts = Readonly<Record<string, number>>;

interface Sighting {
  readonly sink: string;
  readonly counts: Counts;
  /** Read just before the counts. */
  readonly offsets: Offsets;
}

function textOf(counts: Counts): string {
  const held = Object.entries(counts).filter(([, count]) => count > 0);
  return held
    .map(([target, count]) => `${counted(count, "row")} in ${target}`)
    .sort()
    .join(", ");
}

/** Every state that a sink offered to commit, and every state that a reader saw. */
export class History {
  /** By checkpoint id. */
  readonly decisions = new Map<string, NonNullable<Proposal["decision"]>>();
  readonly #counts = new Map<string, Counts>();
  /** The checkpoints that would leave a sink with given counts. */
  readonly #explained = new Map<string, string[]>();
  readonly #sightings: Sighting[] = [];

  propose({ sink, id, parent, added, decision }: Proposal): void {
    const before = this.#counts.get(`${sink} ${parent}`) ?? {};
    const counts = Object.fromEntries(Object.entries(added).map(([name, rows]) => [name, (before[name] ?? 0) + rows]));
    if (decision) {
      counts[DEAD_LETTERS] = decision.totals.deadLetters;
      this.decisions.set(id, decision);
    }
    this.#counts.set(`${sink} ${id}`, counts);
    const key = `${sink} ${textOf(counts)}`;
    this.#explained.set(key, [...(this.#explained.get(key) ?? []), id]);
  }

  see(sighting: Sighting): void {
    this.#sightings.push(sighting);
  }

  /** Called at the end, since a reader may be quicker than the message that explains what it saw. */
  judge(findings: Findings): void {
    const states = new Set<string>();
    for (const { sink, counts, offsets } of this.#sightings) {
      const seen = textOf(counts);
      const ids = this.#explained.get(`${sink} ${seen}`) ?? (seen === "" ? [] : undefined);
      states.add(`${sink} ${seen}`);
      if (!ids) findings.fail("reader", `A reader saw ${seen}, which no checkpoint gives.`);
      // Checkpoints that add no row cannot be told apart, so the output holds as much as the latest of them.
      else this.#judgeOffsets(findings, offsets, ids);
    }
    if (this.#counts.size === 0) return;
    findings.checked("reader", `${counted(this.#sightings.length, "read")} saw ${counted(states.size, "state")}`);
  }

  #judgeOffsets(findings: Findings, offsets: Offsets, ids: readonly string[]): void {
    for (const [feed, committed] of offsets) {
      const held = ids.map((id) => this.#held(feed, id));
      for (const [partition, offset] of committed.entries()) {
        const most = Math.max(0, ...held.map((positions) => positions[partition]));
        if (offset <= most) continue;
        const what = `The group's offset was ${grouped(offset)} while the output lacked ${feed.inlet.origin(partition, most)}.`;
        findings.fail("offsets", what);
      }
    }
  }

  #held({ source, inlet }: Feed, id: string): number[] {
    return inlet.offsets?.of(this.decisions.get(id)?.positions[source] ?? {}) ?? [];
  }
}
