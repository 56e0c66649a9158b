import { PAGE_BYTES, type StoredLetter } from "../../sinks/letters.ts";
import type { Write } from "../disk.ts";
import { sealJson } from "../seal.ts";
import { padded } from "./records.ts";

/** A letter as it is stored, with its bytes in base64. */
export interface Letter extends Pick<StoredLetter, "id" | "step" | "origin" | "reason" | "at" | "context" | "held"> {
  readonly payload: string;
  readonly key?: string;
  readonly original?: string;
  /** Of the last request to replay it. */
  readonly ticket?: string;
  /** Present while it waits to be replayed, with what a correction has changed. */
  readonly queued?: { readonly payload?: string; readonly key?: string };
}

export const LETTERS = "letter ";
/** An empty entry for each letter that is queued. */
export const QUEUED = "queued ";
const NOTHING = new Uint8Array(0);

export const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString("base64");
const bytesOf = (text: string | undefined) => (text === undefined ? undefined : Buffer.from(text, "base64"));

export function kept(letter: Letter): Write[] {
  const [key, value] = [QUEUED + padded(letter.id), NOTHING];
  const stored: Write = { type: "put", key: LETTERS + padded(letter.id), value: sealJson(letter) };
  return [stored, letter.queued ? { type: "put", key, value } : { type: "del", key }];
}

export const removed = ({ id }: Letter): Write[] =>
  [LETTERS, QUEUED].map((prefix) => ({ type: "del", key: prefix + padded(id) }));

/** The letter once its correction has taken the payload's place. */
export function corrected(letter: Letter): Letter {
  const { payload, key = letter.key } = letter.queued ?? {};
  if (payload === undefined) return { ...letter, key };
  return { ...letter, payload, key, original: letter.original ?? letter.payload };
}

export function withBytes({ id, step, origin, reason, context, payload, key, original }: Letter) {
  return {
    id,
    step,
    origin,
    reason,
    context,
    payload: bytesOf(payload) as Buffer,
    key: bytesOf(key),
    original: bytesOf(original),
  };
}

/** The first letters, up to a count and to about `PAGE_BYTES`. */
export async function firstOf(letters: AsyncIterable<Letter>, limit: number): Promise<Letter[]> {
  const page: Letter[] = [];
  let bytes = 0;
  for await (const letter of letters) {
    if (page.length >= limit || bytes >= PAGE_BYTES) break;
    page.push(letter);
    bytes += letter.payload.length + (letter.original?.length ?? 0) + (letter.queued?.payload?.length ?? 0);
  }
  return page;
}
