import type { Connection } from "../../clients/postgres/connection.ts";
import { OnceflowError } from "../../data/errors.ts";

/** What the server said of a row. */
export interface Fault {
  readonly code: string;
  readonly detail: string | null;
  /** The table that it blames, as `schema.table` with no quotes. */
  readonly relation: string;
  /** The constraint that it blames, or empty. */
  readonly rule: string;
}

interface Partitioning {
  readonly name: string;
  /** Tells it from the tables of other databases. */
  readonly id: string;
  /** Its key begins with a column of dates or timestamps. */
  readonly timed: boolean;
  readonly strategy: "r" | "l" | "h";
  /** Each partition's `FOR VALUES` clause. */
  readonly bounds: readonly string[];
}

const DAY = 86_400_000;
const MONTH = 31 * DAY;
/** How long a partition is waited for when nothing says that it is on its way, in milliseconds. */
const PATIENCE = 60_000;
const TIME = /^(\d{4,})-(\d\d)-(\d\d)(?: (\d\d):(\d\d))?/;

/** Where the first column of a key lies, if it is a time or a number. Times are as the transaction shows them: ISO, in UTC. */
function pointOf(key: string): { readonly at: number; readonly time: boolean } | undefined {
  const first = key.split(",")[0].replaceAll("'", "");
  const time = TIME.exec(first);
  if (!time) return first === "" || Number.isNaN(Number(first)) ? undefined : { at: Number(first), time: false };
  const [year, month, day, hour, minute] = time.slice(1).map((part) => Number(part ?? 0));
  return { at: new Date(0).setUTCFullYear(year, month - 1, day) + (hour * 60 + minute) * 60_000, time: true };
}

/** When each table first lacked such a partition, since its partitions last changed. It outlasts the run's recoveries. */
const lacking = new Map<string, { readonly bounds: string; readonly since: number }>();

function isPatient({ id, bounds }: Partitioning, now: number): boolean {
  const known = lacking.get(id);
  if (known?.bounds === String(bounds)) return now - known.since < PATIENCE;
  lacking.set(id, { bounds: String(bounds), since: now });
  return true;
}

/** Whether a key's partition is `due` to be made as time goes on, is `possible`, or will `never` be. */
type Prospect = "due" | "possible" | "never";

/**
 * Nobody will make a partition for a key that is far out. A time is far out if it lies further from all partitions, and
 * from the present, than a month and than two of the widest partition. For a number the measure is their whole span.
 */
function prospects({ strategy, bounds, timed }: Partitioning, now: number): (key: string | undefined) => Prospect {
  const spans = bounds.map((bound) =>
    [...bound.matchAll(/\(([^()]*)\)/g)].flatMap(([, key]) => pointOf(key)?.at ?? []),
  );
  const low = spans.flat().reduce((a, b) => Math.min(a, b), Infinity);
  const high = spans.flat().reduce((a, b) => Math.max(a, b), -Infinity);
  const widest = spans.reduce((most, [from = 0, to = from]) => Math.max(most, to - from), 0);
  return (key) => {
    if (strategy === "h") return "possible";
    if (key === undefined) return timed ? "due" : "possible";
    if (strategy === "r" && key.split(", ").includes("null")) return "never";
    const point = pointOf(key);
    if (!point || (!point.time && (low > high || strategy === "l"))) return "possible";
    if (low > high) return "due";
    const reach = point.time ? Math.max(MONTH, 2 * widest) : 2 * (high - low);
    const [from, to] = point.time ? [Math.min(low, now), Math.max(high, now)] : [low, high];
    if (point.at < from - reach || point.at > to + reach) return "never";
    return point.time && point.at >= Math.min(high, now - DAY) ? "due" : "possible";
  };
}

/** Throws a passing error if a row lacks a partition that may yet be made. The server reports that as a nameless CHECK. */
export async function awaitPartitions(connection: Connection, faults: readonly Fault[]): Promise<void> {
  const unplaced = faults.filter(({ code, rule }) => code === "23514" && rule === "");
  for (const relation of new Set(unplaced.map((fault) => fault.relation))) {
    const [partitioning] = await connection.query<Partitioning>(
      `SELECT partrelid::regclass::text AS name, partstrat::text AS strategy,
        concat_ws(' ', pg_postmaster_start_time(), current_database(), partrelid) AS id,
        EXISTS (SELECT FROM pg_attribute WHERE attrelid = partrelid AND attnum = partattrs[0]
          AND atttypid = ANY ('{date,timestamp,timestamptz}'::regtype[])) AS timed,
        ARRAY (SELECT pg_get_expr(relpartbound, oid) FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = partrelid ORDER BY oid) AS bounds
      FROM pg_partitioned_table JOIN pg_class c ON c.oid = partrelid JOIN pg_namespace n ON n.oid = relnamespace
      WHERE nspname || '.' || relname = $1`,
      [relation],
    );
    if (!partitioning) continue;
    const now = Date.now();
    const prospectOf = prospects(partitioning, now);
    // The server shows the key only to a role that may read it.
    const keys = unplaced
      .filter((fault) => fault.relation === relation)
      .map(({ detail }) => /(\(.*\)) = \((.*)\)/s.exec(detail ?? ""));
    const [due, possible] = ["due", "possible"].map((one) => keys.filter((key) => prospectOf(key?.[2]) === one));
    const near = due.length > 0 || possible.length === 0 || !isPatient(partitioning, now) ? due : possible;
    if (near.length === 0) continue;
    const values = [...new Set(near.map((key) => key?.[2]))].sort();
    const which = near[0]
      ? `${near[0][1]} = (${values[0]})${values.length > 1 ? ` up to (${values.at(-1)})` : ""}`
      : "some rows, whose keys the server shows only to a role with SELECT";
    const limit = near === due ? "" : ", or after a minute with such rows as dead letters";
    const message = `The table ${partitioning.name} has no partition for ${which}. Loading goes on once one exists${limit}.`;
    throw new OnceflowError("passing", "POSTGRES_NO_PARTITION", message);
  }
}
