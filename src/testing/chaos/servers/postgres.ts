import { chownSync, statSync } from "node:fs";
import { copyFile, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { literal } from "../../../clients/postgres/sql.ts";
import { startProxy, type TcpProxy } from "../../proxy.ts";
import { type PostgresServer, startPostgres } from "../../services/postgres.ts";
import { eventually } from "../wait.ts";
import { connectTo } from "./client.ts";
import type { Owner } from "./small-disk.ts";

const SETTINGS = {
  // The server is crashed and the machine is not, so what it has written is there without being flushed.
  fsync: "off",
  // Another loader may commit in two phases.
  max_prepared_transactions: 64,
  wal_keep_size: "64MB",
  log_line_prefix: "%e ",
  log_min_error_statement: "panic",
};

/** How long a loader waits for a silent server, in seconds. Short, so that a stall can outlast it. */
const SILENCE = "2";

/** What a base backup leaves out. A replica streams the log that it needs. */
const NOT_COPIED = /^(postmaster\.|pgsql_tmp|pg_internal\.init|backup_label|[0-9A-F]{24}$)/;

async function queryAt<Row>(url: string, sql: string): Promise<Row[]> {
  const client = await connectTo(url);
  try {
    return [await client.query(sql)].flat().at(-1)?.rows as Row[];
  } finally {
    await client.end();
  }
}

/** Files come and go while the server runs. Its log makes up for those that are missed. */
async function copyLive(from: string, to: string, { uid, gid }: Required<Owner>): Promise<void> {
  await mkdir(to, { mode: 0o700 });
  chownSync(to, uid, gid);
  for (const entry of await readdir(from, { withFileTypes: true })) {
    const [source, copy] = [join(from, entry.name), join(to, entry.name)];
    if (NOT_COPIED.test(entry.name)) continue;
    try {
      if (entry.isDirectory()) await copyLive(source, copy, { uid, gid });
      else await copyFile(source, copy).then(() => chownSync(copy, uid, gid));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    }
  }
}

/** The embedded PostgreSQL, which loaders reach through a proxy, and a second server to fail over to. */
export class ScratchPostgres {
  readonly proxy: TcpProxy;
  /** The scratch databases that exist now. */
  readonly databases = new Set<string>();
  /** The user whom the servers run as. */
  readonly owner: Required<Owner>;
  /** Holds the login, which a replica inherits. */
  readonly #url: string;
  #primary: PostgresServer;
  #spare: PostgresServer | undefined;

  static async start(): Promise<ScratchPostgres> {
    const server = await startPostgres({ settings: SETTINGS });
    return new ScratchPostgres(server, await startProxy(server.port));
  }

  private constructor(primary: PostgresServer, proxy: TcpProxy) {
    const { uid, gid } = statSync(primary.data);
    this.owner = { uid, gid };
    this.proxy = proxy;
    this.#url = primary.url;
    this.#primary = primary;
  }

  url(database: string, port = this.#primary.port): string {
    return Object.assign(new URL(this.#url), { port, pathname: database }).href;
  }

  proxiedUrl(database: string): string {
    return `${this.url(database, this.proxy.port)}?connect_timeout=${SILENCE}`;
  }

  query<Row>(database: string, sql: string): Promise<Row[]> {
    return queryAt(this.url(database), sql);
  }

  log(): string {
    return this.#primary.log();
  }

  crash(): Promise<void> {
    return this.#primary.stop("immediate");
  }

  start(): Promise<void> {
    return this.#primary.start();
  }

  /** Makes a streaming replica from a base backup, and then cuts it off. Gives a function that fails over to it. */
  async detachedReplica(): Promise<() => Promise<void>> {
    this.#spare ??= await startPostgres({ settings: SETTINGS });
    const replica = this.#spare;
    await replica.stop("immediate");
    await this.#backUp(replica.data);
    await replica.start();
    const ask = (sql: string) => queryAt(this.url("postgres", replica.port), sql);
    await eventually(async () => (await ask("SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'")).length > 0);
    await ask("ALTER SYSTEM RESET primary_conninfo");
    await ask("SELECT pg_reload_conf()");
    await eventually(async () => (await ask("SELECT FROM pg_stat_wal_receiver")).length === 0);
    return async () => {
      await this.crash();
      await ask("SELECT pg_promote()");
      [this.#primary, this.#spare] = [replica, this.#primary];
      this.proxy.target = replica.port;
    };
  }

  async heal(): Promise<void> {
    this.proxy.anyCommit = false;
    this.proxy.disarm();
    this.proxy.resume();
    await this.start();
  }

  async close(): Promise<void> {
    await Promise.all([this.proxy.close(), this.#primary.close(), this.#spare?.close()]);
  }

  async #backUp(data: string): Promise<void> {
    await rm(data, { recursive: true });
    const client = await connectTo(this.url("postgres"));
    try {
      await client.query("SELECT pg_backup_start('chaos', true)");
      await copyLive(this.#primary.data, data, this.owner);
      const [{ labelfile }] = (await client.query("SELECT labelfile FROM pg_backup_stop(false)")).rows;
      const files = {
        backup_label: labelfile,
        "standby.signal": "",
        "postgresql.auto.conf": `primary_conninfo = ${literal(this.url("postgres"))}\n`,
      };
      for (const [name, text] of Object.entries(files)) {
        await writeFile(join(data, name), text);
        chownSync(join(data, name), this.owner.uid, this.owner.gid);
      }
    } finally {
      await client.end();
    }
  }
}
