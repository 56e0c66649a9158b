import type { Conflict } from "../../data/errors.ts";
import { type Found, find, namesAt, namesBeside, type Place } from "./listing.ts";
import { isTemporary, unrotated } from "./names.ts";
import { OpenFile } from "./open-file.ts";
import { currentName, type FilePosition, firstName } from "./position.ts";
import { Lineup, type Witness } from "./recognition.ts";

/** The files as they are now, set against the positions. */
export interface Census {
  /** The file that continues each partition, under whatever name. */
  readonly known: ReadonlyMap<string, Found>;
  readonly fresh: readonly Found[];
  /** Partitions that were read to their end, and whose content is nowhere. */
  readonly deleted: readonly string[];
  /** By partition. Accepting one forgets its position. */
  readonly conflicts: ReadonlyMap<string, Conflict>;
  readonly temporary: readonly string[];
}

export interface CensusContext {
  readonly place: Place;
  readonly witness: Witness;
  readonly signal: AbortSignal;
  readonly encoding: string | undefined;
  /** The stamp at which each name needs no second look. */
  readonly checked: ReadonlyMap<string, string>;
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** By name, with numbers as numbers, but a log's rotated files from the oldest on and before the log itself. */
function inOrder(files: readonly Found[], logs: ReadonlySet<string>): Found[] {
  const keyed = files.map((file) => ({ file, key: logs.has(unrotated(file.name)) ? unrotated(file.name) : file.name }));
  keyed.sort(
    (a, b) => byName(a.key, b.key) || Number(a.file.modified - b.file.modified) || byName(b.file.name, a.file.name),
  );
  return keyed.map(({ file }) => file);
}

function conflictOf(name: string, { bytes, line }: FilePosition, now: Found | undefined): Conflict {
  if (!now) {
    return {
      code: "FILE_DELETED",
      what: `${name} was deleted or moved away before its end was loaded. Put it back to load the rest.`,
      consequence: `Its records from line ${line} on are never loaded, and if it comes back it is loaded from its start.`,
    };
  }
  const truncated = now.size < bytes && !name.endsWith(".gz");
  return {
    code: truncated ? "FILE_TRUNCATED" : "FILE_REWRITTEN",
    what: `${name} was ${truncated ? "truncated" : "rewritten"}: it no longer starts with the ${bytes} bytes that were loaded from it.`,
    consequence:
      "It is loaded from its start as a new file, so any records that it still shares with the old one are doubled.",
  };
}

/** A file is known by its content: first under its own name, then under any other. Changes nothing. */
export async function takeCensus(
  positions: ReadonlyMap<string, FilePosition>,
  context: CensusContext,
): Promise<Census> {
  const { place, witness, signal, encoding, checked } = context;
  const look = async <T>(found: Found, ask: (file: OpenFile) => Promise<T>): Promise<T | undefined> => {
    const file = await OpenFile.open(found, signal, encoding);
    return file && ask(file).finally(() => file.close());
  };

  const names = namesAt(place);
  const waits = (name: string) => !place.single && isTemporary(name) && !isTemporary(place.pattern);
  const wanted = names.filter((name) => !waits(name));
  const listed = new Map(find(place.root, wanted).map((file) => [file.name, file]));

  const known = new Map<string, Found>();
  const missing = new Map<string, FilePosition>();
  // By inode, so that a link to a file is not a second file.
  const taken = new Set<string>();
  const logs = new Set<string>();
  const since = new Map<string, bigint>();
  for (const [partition, position] of [...positions].sort(([, a], [, b]) => (a.gone ? 1 : 0) - (b.gone ? 1 : 0))) {
    const name = currentName(partition, position);
    if (position.since !== undefined) {
      logs.add(name);
      since.set(name, BigInt(position.since));
      continue;
    }
    const found = listed.get(name) ?? (position.name && !position.gone ? find(place.root, [name])[0] : undefined);
    const same = found && (found.stamp === position.stamp || (!position.gone && found.stamp === checked.get(name)));
    if (found && !taken.has(found.inode) && (same || (await look(found, (file) => witness.holds(file, position))))) {
      known.set(partition, found);
      taken.add(found.inode);
    } else missing.set(partition, position);
    if (!position.gone && !(known.has(partition) && listed.has(name))) logs.add(firstName(partition));
  }

  // Rotation moves a log to a name that the path may not cover.
  const rotated = namesBeside(place.root, logs).filter((name) => logs.has(unrotated(name)) && !listed.has(name));
  const unknown: Found[] = [];
  let lineup: Lineup | undefined;
  for (const found of inOrder(
    [...listed.values(), ...find(place.root, rotated)],
    new Set([...logs, ...listed.keys()]),
  )) {
    if (taken.has(found.inode)) continue;
    taken.add(found.inode);
    let partition: string | undefined;
    if (missing.size > 0 && found.size > 0) {
      lineup ??= new Lineup(new Map([...missing].reverse()));
      partition = await look(found, lineup.take.bind(lineup));
    }
    if (partition === undefined) unknown.push(found);
    else {
      known.set(partition, found);
      missing.delete(partition);
    }
  }

  // A rotated file that is newer than one that was read holds what came between. Older ones were never asked for.
  for (const { name, modified } of known.values()) {
    const log = unrotated(name);
    if (!listed.has(name) && modified <= (since.get(log) ?? modified)) since.set(log, modified);
  }
  const fresh = unknown.filter(({ name, modified }) => {
    return listed.has(name) || modified >= (since.get(unrotated(name)) ?? Infinity);
  });

  const usurpers = new Map(fresh.map((file) => [file.name, file]));
  const conflicts = new Map<string, Conflict>();
  const deleted: string[] = [];
  for (const [partition, position] of missing) {
    const name = currentName(partition, position);
    // Names are used again by rotation, and in a folder once their file has been seen to be gone.
    const free = (position.name && unrotated(name) === firstName(partition)) || (position.gone && !place.single);
    const usurper = free ? undefined : usurpers.get(name);
    if (usurper || position.unread || position.waiting) conflicts.set(partition, conflictOf(name, position, usurper));
    else deleted.push(partition);
  }
  return { known, fresh, deleted, conflicts, temporary: names.filter(waits) };
}
