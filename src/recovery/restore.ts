import type { SnapshotStore } from "../checkpoint/store.ts";
import { OnceflowError } from "../data/errors.ts";
import { rethrowTooNew } from "../data/stored.ts";
import { type Ledger, type LedgerEntry, ledgerMoved, type Segment } from "../sinks/ledger.ts";

/** Loads state into fresh workers. */
export type Load = (segments: AsyncIterable<Segment>) => Promise<void>;

export interface Restoration {
  readonly entry: LedgerEntry;
  readonly ledger: Ledger;
  readonly store: SnapshotStore;
  readonly load: Load;
}

/** Gives the workers the state that the ledger names: from the local snapshot if it is that one, else from the lead. */
export async function restore({ entry, ledger, store, load }: Restoration): Promise<"local" | "rebuilt"> {
  if (await store.settle(entry.snapshot).catch(rethrowTooNew)) {
    try {
      await load(store.segments());
      return "local";
    } catch (cause) {
      if (!(cause instanceof OnceflowError) || !["STORED_DATA_DAMAGED", "STATE_FOLDER_FAILED"].includes(cause.code))
        throw cause;
      await store.forget();
      const message = "The local snapshot is damaged, and will be rebuilt from the lead.";
      throw new OnceflowError("passing", "SNAPSHOT_DAMAGED", message, { cause });
    }
  }
  await load(store.rebuild(entry, ledger.segments(entry.snapshot)));
  return "rebuilt";
}

/** Throws a passing error unless the ledger still shows this entry's claim and checkpoint. */
export async function requireUnmoved(ledger: Ledger, entry: LedgerEntry): Promise<void> {
  const now = await ledger.read();
  if (now?.claim.run === entry.claim.run && now.snapshot === entry.snapshot) return;
  throw ledgerMoved();
}
