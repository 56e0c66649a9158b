import { OnceflowError } from "../data/errors.ts";
import type { Fingerprint } from "../sinks/ledger.ts";
import { SHARDS } from "./fingerprint.ts";

export const WRONG_SHARDS = "WRONG_SHARDS";

export function wrongShards(stored: number, asked: number): OnceflowError {
  const has = stored === 1 ? "one shard" : `${stored} shards`;
  const advice = `Run it with --shards ${stored}, or change that with onceflow reshard --shards ${asked}.`;
  const message =
    stored === asked ? "The pipeline's shards were changed meanwhile." : `The pipeline has ${has}. ${advice}`;
  return new OnceflowError("usage", WRONG_SHARDS, message);
}

/** Another cut of partitions and keys would read records twice, or never. So no `resolve` accepts one. */
export function requireSameShards(stored: Fingerprint = {}, planned: Fingerprint): void {
  if (stored[SHARDS] === planned[SHARDS]) return;
  const [was, now] = [stored, planned].map((fingerprint) => JSON.parse(fingerprint[SHARDS] ?? "{}").count ?? 1);
  throw wrongShards(was, now);
}
