import { identifier, literal } from "../../../clients/postgres/sql.ts";
import { NAMED_LEDGER } from "../child/messages.ts";
import { SmallDisk } from "../servers/small-disk.ts";
import { inPostgres } from "../subjects/subject.ts";
import { type Fault, needsLedgerElsewhere, needsPipeline, setback } from "./fault.ts";

const MiB = 1024 * 1024;

const LARGEST_TABLE = `SELECT oid::regclass::text AS name, pg_table_size(oid) AS bytes FROM pg_class
  WHERE relkind = 'r' AND relpersistence = 'p' AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$|onceflow$)'
  ORDER BY bytes DESC LIMIT 1`;

/** The loader is moved to a state folder on a small disk, which is filled under it and then freed. */
export const fullStateDisk: Fault = {
  weight: 1,
  unfit: (scene) =>
    scene.subject.reloads
      ? "each reload makes room by discarding the state of the one before"
      : (needsPipeline(scene) ?? needsLedgerElsewhere(scene) ?? SmallDisk.unavailable()),
  async strike(scene) {
    const { state } = scene;
    const disk = await SmallDisk.mount(128 * MiB);
    try {
      await scene.loader.end();
      scene.state = disk.path;
      scene.start();
      await scene.caughtUp();
      const noticed = setback(scene, (message) => /No space left|ENOSPC/.test(message));
      await disk.fill();
      await scene.hit();
      const proof = await noticed();
      await disk.free();
      await scene.caughtUp();
      return `a write failed with ENOSPC${proof}, and went on once there was room`;
    } finally {
      await scene.loader.end();
      await disk.close();
      scene.state = state;
      scene.start();
    }
  },
};

/** The largest table is moved to a tablespace on a small disk, which is filled until the server cannot extend it. */
export const fullDatabaseDisk: Fault = {
  weight: 2,
  unfit: async (scene) =>
    scene.subject.stores.some((store) => inPostgres(store) && store.id !== NAMED_LEDGER)
      ? SmallDisk.unavailable((await scene.servers.postgres()).owner)
      : "the pipeline writes no table of PostgreSQL",
  async strike(scene, dice) {
    const postgres = await scene.servers.postgres();
    const database = dice.pick([...postgres.databases]);
    const [table] = await postgres.query<{ name: string; bytes: string }>(database, LARGEST_TABLE);
    if (!table) return undefined;
    const space = identifier(`small_${database}`);
    const disk = await SmallDisk.mount(Number(table.bytes) + 16 * MiB, postgres.owner);
    try {
      await postgres.query(database, `CREATE TABLESPACE ${space} LOCATION ${literal(disk.path)}`);
      await postgres.query(database, `ALTER TABLE ${table.name} SET TABLESPACE ${space}`);
      const noticed = setback(scene, (message) => message.includes("53100"));
      const logged = postgres.log().length;
      await disk.fill();
      await scene.hit();
      // An open snapshot keeps a table whose rows are overwritten from reusing their room.
      const { outlet } =
        scene.subject.stores.find((store) => inPostgres(store) && store.rewritten.length > 0) ??
        scene.subject.stores[0];
      await outlet.read(async ({ query }) => {
        await query("SELECT");
        await scene.until("the table to fill its disk", () => postgres.log().includes("53100 ERROR", logged));
      });
      return `the server could not extend ${table.name} (SQLSTATE 53100)${await noticed()}`;
    } finally {
      await disk.free();
      await postgres.query(database, `ALTER TABLE ${table.name} SET TABLESPACE pg_default`);
      await postgres.query(database, `DROP TABLESPACE IF EXISTS ${space}`);
      // Recovery from a later crash must not look for this disk.
      await postgres.query(database, "CHECKPOINT");
      await disk.close();
    }
  },
};
