import type { Connection } from "../../clients/postgres/connection.ts";
import type { Database } from "../../clients/postgres/database.ts";
import { asciiOnly, identifier, literal } from "../../clients/postgres/sql.ts";
import { cannotRewind } from "../../data/errors.ts";
import type { Erasure, Mark, Owing, Rewinder } from "../ledger.ts";
import type { SinkContext } from "../sink.ts";
import { matchColumns } from "../sql/columns.ts";
import { OURS } from "../sql/ledger.ts";
import { withoutNulls } from "../sql/letter-store.ts";
import { findTable, type Table } from "./catalog.ts";

/** What would make a DELETE remove or change other rows than those that the next run writes again. */
const OBSTACLES = `WITH tree AS (SELECT $1::oid AS oid UNION SELECT relid FROM pg_partition_tree($1::oid::regclass))
  SELECT 'is also written by ' || CASE pipeline WHEN $2 THEN 'this pipeline as ' || name ELSE 'the pipeline ' || pipeline END AS what
    FROM onceflow.targets
    WHERE (relation::oid IN (TABLE tree) OR relation IN (SELECT relid FROM pg_partition_ancestors($1::oid::regclass)))
      AND NOT (pipeline = $2 AND shard = $3 AND name = $4)
  UNION ALL SELECT 'is referred to by a foreign key of ' || conrelid::regclass FROM pg_constraint
    WHERE contype = 'f' AND confrelid IN (TABLE tree)
  UNION ALL SELECT 'has the trigger ' || tgname || ', whose effects cannot be taken back' FROM pg_trigger
    WHERE tgrelid IN (TABLE tree) AND tgtype & 12 <> 0 AND NOT tgisinternal AND tgenabled <> 'D'
  UNION ALL SELECT 'has the rule ' || rulename FROM pg_rewrite WHERE ev_class = $1::oid AND ev_type IN ('3', '4')
  UNION ALL SELECT 'has row-level security, which may hide rows from this role' WHERE row_security_active($1::oid)
  UNION ALL SELECT 'needs SELECT and DELETE granted to this role'
    WHERE NOT (has_table_privilege($1::oid, 'SELECT') AND has_table_privilege($1::oid, 'DELETE'))`;

/** In microseconds of event time: 400 days. A source's first mark is kept for good. */
const MARKS_KEPT = 400 * 86_400e6;

const OWING = {
  letters: "owed, (correction <> 'refused') IS TRUE AS applied FROM onceflow.dead_letters",
  corrections: "'[]' AS owed, true AS applied FROM onceflow.corrections",
};
const OWING_PAGE = 5000;

const refuse = (table: Table, what: string) =>
  cannotRewind(`The table ${table.label} ${what}. If its rows can stay as they are, pass --keep.`);

/** Keeps a pipeline's marks, and takes the rows of its tables back. */
export class PostgresRewinder implements Rewinder {
  readonly #database: Database;
  readonly #context: SinkContext;
  readonly #key: readonly [pipeline: string, shard: number];

  constructor(database: Database, context: SinkContext) {
    this.#database = database;
    this.#context = context;
    this.#key = [context.pipeline, context.shard];
  }

  async write(connection: Connection, marks: readonly Mark[]): Promise<void> {
    if (marks.length === 0) return;
    await connection.query(
      `WITH new AS (SELECT * FROM unnest($3::text[], $4::float8[], $5::json[]) AS new (source, newest, positions)),
      outdated AS (DELETE FROM onceflow.marks
        WHERE ${OURS} AND newest > '-infinity' AND newest < (SELECT max(newest) FROM new) - ${MARKS_KEPT})
      INSERT INTO onceflow.marks SELECT $1, $2, * FROM new ON CONFLICT DO NOTHING`,
      [
        ...this.#key,
        marks.map(({ source }) => source),
        marks.map(({ newest }) => newest ?? -Infinity),
        marks.map(({ positions }) => asciiOnly(JSON.stringify(positions))),
      ],
    );
  }

  async unmark(connection: Connection, sources: readonly string[]): Promise<void> {
    await connection.query(`DELETE FROM onceflow.marks WHERE ${OURS} AND source = ANY ($3)`, [...this.#key, sources]);
  }

  async mark(source: string, before: number | null): Promise<Mark | undefined> {
    const [row] = await this.#database.transaction((connection) =>
      connection.query<{ mark: string }>(
        `SELECT json_build_object('newest', nullif(newest, '-infinity'), 'positions', positions)::text AS mark FROM onceflow.marks
        WHERE ${OURS} AND source = $3 AND (newest < $4 OR newest = '-infinity') ORDER BY newest DESC LIMIT 1`,
        [...this.#key, source, before],
      ),
    );
    return row && { source, ...JSON.parse(row.mark) };
  }

  preview(erasure: Erasure): Promise<number[]> {
    return this.#database.transaction(async (connection) => {
      const counts: number[] = [];
      for (const rows of await this.#doomed(connection, erasure)) {
        const [found] = rows ? await connection.query<{ count: string }>(`SELECT count(*) FROM ${rows}`) : [];
        counts.push(Number(found?.count ?? 0));
      }
      return counts;
    });
  }

  async owing(what: keyof typeof OWING, after: string): Promise<Owing[]> {
    const sql = `SELECT id::text, step, context, ${OWING[what]} l
      WHERE pipeline = $1 AND id > $2 AND context <> '' ORDER BY l.id LIMIT ${OWING_PAGE}`;
    const rows = await this.#database.transaction((connection) => connection.query<object>(sql, [this.#key[0], after]));
    return rows.map(withoutNulls<Owing>);
  }

  /** Runs under the ledger row's lock, so it sees every row that the pipeline has committed. */
  async erase(connection: Connection, erasure: Erasure): Promise<void> {
    for (const rows of await this.#doomed(connection, erasure)) if (rows) await connection.query(`DELETE FROM ${rows}`);
  }

  /** For each cut, a table and a condition that give its rows. Undefined for a table that is yet to be made. */
  async #doomed(connection: Connection, { from, cuts }: Erasure): Promise<(string | undefined)[]> {
    const doomed: (string | undefined)[] = [];
    for (const { target, field, endField } of cuts) {
      const table = await findTable(connection, target);
      if (!table) {
        doomed.push(undefined);
        continue;
      }
      const [obstacle] = await connection.query<{ what: string }>(OBSTACLES, [table.oid, ...this.#key, target]);
      if (obstacle) throw refuse(table, obstacle.what);
      const relation = `${table.kind === "p" ? "" : "ONLY "}${table.sql}`;
      if (from === undefined) {
        doomed.push(relation);
        continue;
      }
      const [start, time] = [this.#timeColumn(table, target, field as string), literal(from)];
      // Such a window is from code that has since been replaced through `resolve`.
      const end = endField && this.#columnsOf(table, target, endField)[0]?.column;
      const split =
        end && `SELECT FROM ${relation} WHERE ${start} < ${time} AND ${identifier(end.name)} > ${time} LIMIT 1`;
      if (split && (await connection.query(split)).length > 0)
        throw refuse(table, `has a window that ${from} would cut in two`);
      doomed.push(`${relation} WHERE ${start} >= ${time}`);
    }
    return doomed;
  }

  /** For each step that writes a target, one of its fields and the column that it fills. */
  #columnsOf(table: Table, target: string, name: string) {
    const inputs = this.#context.inputs.filter((input) => input.name === target);
    return inputs.map(({ schema }) => {
      const index = schema.findIndex((field) => field.name === name);
      return { field: schema[index], column: matchColumns(schema, table.columns)[index] };
    });
  }

  /** The column must hold just what the field did, since the next run tells by the field which rows are gone. */
  #timeColumn(table: Table, target: string, name: string): string {
    const columns = this.#columnsOf(table, target, name).map(({ field, column }) => {
      const { type } = column ?? {};
      if (!column || column.generated || type?.name !== "timestamptz" || ![-1, 6].includes(type.modifier))
        throw refuse(table, `has no timestamptz column that holds ${name} to the microsecond`);
      if (field.optional && column.fallback !== null)
        throw refuse(table, `has a default for ${column.name}, so a row's time may not be its record's`);
      return column.name;
    });
    return identifier(columns[0]);
  }
}
