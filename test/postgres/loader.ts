import pg from "pg";
import { expect } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { widen } from "../../src/data/infer.ts";
import { type Shape, t } from "../../src/data/t.ts";
import type { Schema } from "../../src/data/types.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import type { Pipeline } from "../../src/plan/plan.ts";
import type { Outcome, RunEvent } from "../../src/runtime/events.ts";
import type { RunOptions } from "../../src/runtime/options.ts";
import { run } from "../../src/runtime/run.ts";
import { describeTable } from "../../src/sinks/postgres/describe.ts";
import { postgres, type TableOptions } from "../../src/sinks/postgres/postgres.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { type Database, query } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder, uniqueName } from "../support/scratch.ts";

export { databaseWith } from "./databases.ts";

export const lines = (records: readonly (string | object)[]) =>
  records.map((record) => (typeof record === "string" ? record : JSON.stringify(record)));

export const ids = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => ({ id: from + i }));

export interface Running {
  readonly outcome: Promise<Outcome>;
  readonly events: RunEvent[];
  /** The message of the first notice or recovery with this code, past or future. */
  reported(code: string): Promise<string>;
  stop(): Promise<Outcome>;
}

export function start(program: Pipeline, options: RunOptions = {}): Running {
  const events: RunEvent[] = [];
  const stopper = new AbortController();
  let ended: Outcome | undefined;
  const outcome = run(program, {
    state: scratchFolder(),
    checkpointEvery: 20,
    signal: stopper.signal,
    onEvent: (event) => events.push(event),
    ...options,
  }).then((result) => {
    ended = result;
    return result;
  });
  const stop = () => {
    stopper.abort();
    return outcome;
  };
  releaseAfterTest(() => void stop());
  const find = (code: string) => {
    const reports = events.flatMap((event) =>
      event.kind === "notice" ? event : event.kind === "recovering" ? event.error : [],
    );
    const found = reports.find((report) => report.code === code);
    if (!found && ended) throw new Error(`Ended without ${code}: ${JSON.stringify(ended)}`);
    return found?.message;
  };
  return { outcome, events, stop, reported: (code) => until(code, () => find(code), 20_000) };
}

/** What `onceflow load` does, from records in memory. */
export class Loader {
  readonly program: Pipeline;
  readonly #records = new MemorySource({ format: json([]) });

  constructor(url: string, table = "t", options: TableOptions = {}) {
    const records = this.#records;
    this.program = pipeline<{ schema: Schema; owned: boolean }>(
      "load",
      (p, { schema, owned }) => {
        const newFields = owned ? "add" : (options.newFields ?? "refuse");
        const format = json(schema, { ...options, newFields, widen: owned });
        const source = new Proxy(records, {
          get: (target, key) => (key === "format" ? format : (target[key]?.bind?.(target) ?? target[key])),
        });
        p.from(source).to(postgres(url).table(table, options));
      },
      {
        async prepare(_, found, signal) {
          const described = await describeTable(url, table, signal);
          const schema = Object.values(found)
            .flat()
            .reduce(widen, described?.schema ?? []);
          return { schema, owned: described?.owned ?? true };
        },
      },
    ) as Pipeline;
  }

  append(records: readonly (string | object)[]): this {
    this.#records.append(lines(records));
    return this;
  }

  follow(options?: RunOptions): Running {
    return start(this.program, { until: "follow", ...options });
  }

  /** Loads these too, in one checkpoint and with no flood rule, and throws unless the run is done. */
  async load(records: readonly (string | object)[], options?: RunOptions): Promise<Outcome> {
    const { program } = this.append(records);
    return done(await start(program, { maxRejected: 1, checkpointEvery: 60_000, ...options }).outcome);
  }
}

export function done(outcome: Outcome): Outcome {
  if (outcome.kind === "failed") throw outcome.error;
  if (outcome.kind !== "done") throw new Error(JSON.stringify(outcome));
  return outcome;
}

/** Another client, which lasts to the end of the test. */
export async function session(db: Database): Promise<pg.Client> {
  const client = new pg.Client(db.url).on("error", () => {});
  await client.connect();
  releaseAfterTest(() => client.end());
  return client;
}

/** Rows as arrays of the server's own text, in UTC. */
export async function texts(db: Database, columns: string, rest = "FROM t ORDER BY id"): Promise<(string | null)[][]> {
  const list = columns.split(", ").map((column) => `(${column})::text`);
  const rows = await db.query(`SET TimeZone = UTC; SET DateStyle = ISO; SELECT ARRAY[${list}] AS row ${rest}`);
  return rows.map(({ row }) => row);
}

/** The reasons of the dead letters, by the position of their records. */
export async function reasons(db: Database): Promise<Record<number, string>> {
  const rows = await db.query("SELECT split_part(origin, '@', 2) AS at, reason FROM onceflow.dead_letters");
  const byPosition = Object.fromEntries(rows.map(({ at, reason }) => [at, reason]));
  if (Object.keys(byPosition).length !== rows.length) throw new Error("A record has two dead letters.");
  return byPosition;
}

/** Waits until the table holds this many rows. */
export function filled(db: Database, rows: number, table = "t"): Promise<unknown> {
  return until(`${rows} rows`, async () => (await db.count(table)) >= rows, 20_000);
}

/** Counts the rows of `t`, their ids and the dead letters, to compare with `exactly`. */
export async function audit(db: Database): Promise<{ rows: number; distinct: number; letters: number }> {
  const [counts] = await db.query(
    `SELECT count(*)::int AS rows, count(DISTINCT id)::int AS distinct,
      (SELECT count(*)::int FROM onceflow.dead_letters) AS letters FROM t`,
  );
  return counts as never;
}

export const exactly = (rows: number, letters = 0) => ({ rows, distinct: rows, letters });

export const like = (pattern: RegExp) => expect.stringMatching(pattern);

/** Loads records into `t` through a declared schema. */
export async function typed(
  url: string,
  shape: Shape,
  records: readonly object[],
  options?: TableOptions,
): Promise<Outcome> {
  const source = new MemorySource({ format: json(t.record(shape)), records: lines(records) });
  const program = pipeline("typed", (p) => void p.from(source).to(postgres(url).table("t", options)));
  return done(await start(program, { maxRejected: 1 }).outcome);
}

/** A new role with no privileges, and the database's URL for it. */
export async function roleIn(db: Database): Promise<{ role: string; url: string }> {
  const role = uniqueName("role");
  await db.query(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'`);
  releaseAfterTest(() => db.drop().then(() => query(process.env.DATABASE_URL as string, `DROP ROLE ${role}`)));
  return { role, url: Object.assign(new URL(db.url), { username: role, password: "secret" }).href };
}
