import { localLead } from "../../../checkpoint/local/lead.ts";
import { tally } from "../../../data/tally.ts";
import type { LetterStore } from "../../../sinks/letters.ts";
import type { Multiset, Outlet } from "./kinds.ts";

async function lettersIn(store: LetterStore): Promise<Multiset> {
  const rows: Multiset = new Map();
  for (
    let page = await store.page({}, 1000);
    page.length > 0;
    page = await store.page({ after: page.at(-1)?.id }, 1000)
  ) {
    for (const { step, origin, payload } of page)
      tally([JSON.stringify({ step, origin, payload: Buffer.from(payload).toString() })], rows);
  }
  return rows;
}

/** The dead letters of a pipeline whose ledger is in its state folder. */
export function openStateFolder(state: string, pipeline: string): Outlet<string> {
  return {
    place: () => state,
    async read(use) {
      const context = { pipeline, shard: 0, inputs: [], signal: new AbortController().signal, notice() {} };
      const session = await localLead(state).connect(context);
      const letters = session.ledger?.letters as LetterStore;
      return use({
        query: () => Promise.reject(new Error("the pipeline writes to no database, so pass --ledger to have one")),
        count: () => letters.count({}),
        digest: async () => "",
        standing: async () => undefined,
        rows: () => lettersIn(letters),
      }).finally(() => session.close());
    },
    close: async () => undefined,
  };
}
