import type { Plan } from "../plan/plan.ts";
import type { Prompter, Script } from "../runtime/script.ts";
import { Cut, type CutOptions } from "./cut.ts";
import type { Cursor } from "./spool.ts";

interface PlayOptions extends Omit<CutOptions, "held"> {
  /** Present if the run commits all that the played steps did. It keeps track of how far the ledger has come. */
  readonly bookmarks?: Bookmarks;
}

export interface Bookmarks {
  /** How far the ledger is, whose entry a run has claimed. It throws if that is not known. */
  find(entry: Prompter["entry"]): Cursor;
  /** If this checkpoint is decided, the ledger will be that far. */
  put(checkpoint: string, cursor: Cursor): void;
}

/** Spooled state from which a checkpoint is due, whatever rows it holds. */
const HELD_BYTES = 16 * 1024 * 1024;

/** The plan up to `ends`, with the spools played in place of their steps. Sources that no spool covers are read live. */
export function playing(plan: Plan, options: PlayOptions): Plan {
  const { bookmarks } = options;
  const held = bookmarks && { bytes: 0 };
  const cut = new Cut(plan, { ...options, held });
  let cursor: Cursor | undefined;
  const script: Script = {
    sources: [...cut.tapes.keys()],
    standIns: cut.standIns,
    strict: true,
    async play(prompter) {
      cursor = bookmarks?.find(prompter.entry) ?? {};
      const play = await cut.open(prompter, cursor);
      for (const author of cut.tapes.keys()) {
        await play(author, (lines) => {
          cursor = { ...cursor, [author]: lines };
          return prompter.cut(!!held && held.bytes >= HELD_BYTES);
        });
      }
    },
    barrier({ id }) {
      if (held) held.bytes = 0;
      if (cursor) bookmarks?.put(id, cursor);
    },
  };
  return { ...plan, nodes: cut.nodes, script };
}
