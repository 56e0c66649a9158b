import { OnceflowError, type Sink } from "onceflow";
import type { StandIns } from "onceflow/testing";
import pg from "pg";
import { rowJson } from "../../../dist/data/render.js";

/** A lead that is exact, one that commits its rows apart from its ledger, one with no fence, and an exact follower. */
export type Build = "sound" | "apart" | "unfenced" | "follower";

export const TABLES = `CREATE TABLE orders (id int, cents int, part int, position bigint);
  CREATE TABLE ledger AS SELECT 'null' AS entry`;

/** Stores the rows and the entry in one statement, if the ledger still holds what is expected, or anything for NULL. */
const COMMIT = `WITH moved AS (UPDATE ledger SET entry = $1 WHERE entry = coalesce($2, entry) RETURNING 1),
  added AS (INSERT INTO orders SELECT o.* FROM json_populate_recordset(NULL::orders, $3) o, moved) SELECT FROM moved`;

const textOf = (entry: unknown) => JSON.stringify(entry ?? null);

/** A plugin for one table, `orders`. It can lead only a pipeline with no state. */
export function smallSink(url: string, build: Build): Sink {
  return {
    kind: "small",
    key: build,
    async connect({ inputs }) {
      const pool = new pg.Pool({ connectionString: url }).on("error", () => {});
      pool.on("connect", (client) => client.on("error", () => {}));
      const query = (sql: string, values?: unknown[]) =>
        pool.query(sql, values).catch((cause) => {
          throw new OnceflowError("passing", "SMALL_SINK_FAILED", `${cause.message} (${cause.code})`, { cause });
        });
      const render = rowJson(inputs[0].schema);
      let known: string;
      const read = async () => JSON.parse((await query("SELECT entry FROM ledger")).rows[0].entry) ?? undefined;
      async function store(entry: unknown, expected: string | null, rows: string[]) {
        known = textOf(entry);
        const { rowCount } = await query(COMMIT, [known, expected, `[${rows}]`]);
        if (rowCount === 0) throw new OnceflowError("passing", "FENCED", "The ledger has moved.");
      }
      const ledger = {
        read,
        async amend(decide) {
          const before = await read();
          const amendment = decide(before);
          if (amendment) await store(amendment.entry, textOf(before), []);
          return read();
        },
        async *segments() {},
        async *outbox() {},
        deadLetters: async () => ({ count: 0, reasons: [] }),
      };
      return {
        ...(build === "follower" ? { holds: async () => ({ id: await read() }) } : { ledger }),
        open: async () => ({}),
        begin({ id, parent }) {
          const rows: string[] = [];
          return {
            async write(_input, batch) {
              for (let row = 0; row < batch.length; row++) rows.push(render(batch, row));
            },
            async prepare() {
              if (build === "apart") await store(JSON.parse(known), known, rows.splice(0));
              return [];
            },
            async commit(decision) {
              if (decision) await store(decision.entry, build === "unfenced" ? null : known, rows);
              else if ((await read()) !== id) await store(id, textOf(parent), rows);
              return [];
            },
            abort: async () => {},
          };
        },
        close: () => pool.end(),
      };
    },
  };
}

export const smallStandIn: StandIns["target"] = (target, { url }) =>
  target.sink.kind === "small" ? { ...target, sink: smallSink(url, target.sink.key as Build) } : undefined;
