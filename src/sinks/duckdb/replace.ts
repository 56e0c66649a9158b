import { invariant } from "../../data/errors.ts";
import type { DeadLetter } from "../ledger.ts";
import type { Closing } from "../sink.ts";
import { OURS } from "../sql/ledger.ts";
import { pack, unpack } from "../sql/packed-letters.ts";
import { emptyReload, kept, requireEnough, START_OVER } from "../sql/reload.ts";
import type { Table, TableColumn } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { keyOf, type Owner, sideTable } from "./schema.ts";
import type { Write } from "./shadows.ts";
import { identifier } from "./sql.ts";
import { type Run, standing, storedColumns, Verdicts } from "./swap/rows.ts";
import { swap } from "./swap/swap.ts";
import type { Targets } from "./targets.ts";
import { alignSide, mirrorOf } from "./widen.ts";

// A table's shelf holds the rows of a reload until its end. It has each row's ordinal, and two columns for each of the
// table's: the value, and whether its field is absent.

const shelfOf = (owner: Owner, table: Table) => sideTable(owner, "shelf", table.label);
const valueName = ({ name }: TableColumn) => `=${name}`;
const flagName = ({ name }: TableColumn) => `?${name}`;

export async function alignShelf(connection: Connection, owner: Owner, table: Table): Promise<void> {
  const shelf = shelfOf(owner, table);
  const spare = await alignSide(connection, shelf, [
    { name: "ordinal", declared: "BIGINT" },
    ...storedColumns(table).flatMap((column) => [
      { name: valueName(column), declared: column.declared, comment: mirrorOf(table, column) },
      { name: flagName(column), declared: "BOOLEAN", fallback: "true" },
    ]),
  ]);
  for (const name of spare.filter((one) => one.startsWith("="))) {
    const filled = await connection.query(`FROM onceflow.${shelf} WHERE ${identifier(name)} IS NOT NULL LIMIT 1`);
    const why = `the rows read so far have values for its column ${identifier(name.slice(1))}, which is gone`;
    if (filled.length > 0) throw kept("REPLACE_ALTERED", table.label, why, `Put that back. ${START_OVER}`);
  }
}

/** Shelves a checkpoint's rows and, after the last, puts all of them in the place of the tables' old rows. */
export class Reload {
  readonly #connection: Connection;
  readonly #targets: Targets;
  readonly #writes: readonly Write[];
  readonly #closing: Closing;
  readonly #verdicts = new Map<Table, Verdicts>();

  constructor(connection: Connection, targets: Targets, writes: readonly Write[], closing: Closing) {
    this.#connection = connection;
    this.#targets = targets;
    this.#writes = writes;
    this.#closing = closing;
  }

  /** Runs within `persistently`, and gives the letters of the shelved rows that are refused. */
  async run(): Promise<DeadLetter[]> {
    await this.#shelve();
    if (!this.#closing.final) return [];
    const { layouts, inputs, wary } = this.#targets;
    const runs = new Map<Table, Run & { readonly count: number }>();
    for (const [i, { table }] of layouts.entries()) {
      if (table && runs.has(table)) continue;
      const run = table && (await this.#shelved(table));
      if (!table || !run?.count) throw emptyReload(table?.label ?? inputs[i].name);
      runs.set(table, run);
      await this.#connection.query(`DELETE FROM ${table.sql}`);
    }
    await swap(this.#connection, [...runs.values()], wary);
    const refused = [...runs].flatMap(([table, { rows, count }]) => {
      const own = [...rows.verdicts.refused].map(([ordinal, reason]) => ({ ordinal, reason }));
      requireEnough(table.label, count, own, this.#closing.maxRejected);
      return own;
    });
    return this.#lettersOf(refused.sort((a, b) => a.ordinal - b.ordinal));
  }

  /** A row's record is kept with it, since the source may no longer have that when the row is refused. */
  async #shelve(): Promise<void> {
    const connection = this.#connection;
    const { context } = this.#targets;
    const sql = `SELECT coalesce(max(first + count), 0)::double AS first FROM onceflow.shelved_records WHERE ${OURS}`;
    let [{ first }] = await connection.query<{ first: number }>(sql, keyOf(context));
    for (const run of this.#writes) {
      const { rows, from, to, write } = run;
      const names = rows.fillings.flatMap(({ column }) => [valueName(column), flagName(column)].map(identifier));
      const values = rows.fillings.flatMap(({ value, absent }) => [value, absent ?? "false"]);
      const staged = standing(run);
      await connection.query(
        `INSERT INTO onceflow.${shelfOf(context, rows.table)} (${["ordinal", ...names]})
        SELECT ${[`${rows.ordinal} + ${first - from}`, ...values]} FROM ${staged.sql}`,
        staged.values,
      );
      const letters = await this.#closing.letters(
        write,
        Array.from({ length: to - from }, (_, row) => row),
      );
      await connection.insert("shelved_records", [[...keyOf(context), first, to - from, pack(letters)]]);
      first += to - from;
    }
  }

  async #shelved(table: Table): Promise<Run & { readonly count: number }> {
    const relation = `onceflow.${shelfOf(this.#targets.context, table)}`;
    const columns = storedColumns(table);
    const flags = columns.map((column) => `s.${identifier(flagName(column))}`);
    const [{ count, from, to, absent }] = await this.#connection.query<
      Record<"count" | "from" | "to", number> & { absent: number[] }
    >(
      `SELECT count(*)::double AS count, min(ordinal)::double AS "from", max(ordinal)::double + 1 AS "to",
        [${flags.map((flag) => `count_if(${flag})::double`)}] AS absent FROM ${relation} s`,
    );
    const fillings = columns.flatMap((column, i) =>
      absent[i] === count
        ? []
        : { column, value: `s.${identifier(valueName(column))}`, absent: absent[i] > 0 ? flags[i] : undefined },
    );
    const verdicts = this.#verdicts.get(table) ?? new Verdicts();
    this.#verdicts.set(table, verdicts);
    return {
      rows: { table, relation, ordinal: "s.ordinal", fillings, truncates: new Set(), verdicts },
      from,
      to,
      count,
    };
  }

  async #lettersOf(refused: readonly { ordinal: number; reason: string }[]): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    let run = { first: 0, letters: [] as DeadLetter[] };
    for (const { ordinal, reason } of refused) {
      if (ordinal >= run.first + run.letters.length) {
        const [found] = await this.#connection.query<{ first: number; bytes: Uint8Array }>(
          `SELECT first::double AS first, bytes FROM onceflow.shelved_records WHERE ${OURS} AND first <= $3 AND first + count > $3`,
          [...keyOf(this.#targets.context), ordinal],
        );
        invariant(found, "a shelved row has no record");
        run = { first: found.first, letters: unpack(found.bytes) };
      }
      const letter = run.letters[ordinal - run.first];
      letters.push({ ...letter, reason, payload: new Uint8Array(letter.payload) });
    }
    return letters;
  }
}
