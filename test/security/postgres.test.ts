import { chownSync, copyFileSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { parseAddress } from "../../src/clients/postgres/address.ts";
import { Database } from "../../src/clients/postgres/database.ts";
import { isTlsOptional, tlsOf } from "../../src/clients/postgres/tls.ts";
import { load, run } from "../../src/index.ts";
import { type PostgresServer, startPostgres } from "../../src/testing/services/postgres.ts";
import { runCli } from "../support/cli.ts";
import { query, scratchDatabase } from "../support/database.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder, uniqueName } from "../support/scratch.ts";
import { type Certificates, KEY_PASSWORD, makeCertificates } from "./certificates.ts";

type Variables = Record<string, string>;

const PASSWORD = "hunter2-p@ss/=";
const ACCESS = `host all postgres 127.0.0.1/32 scram-sha-256
hostssl all certified 127.0.0.1/32 cert
hostssl all all 127.0.0.1/32 scram-sha-256
local all all scram-sha-256
`;

test("with no sslmode, another machine gets verified TLS, and only a private one may go without", async () => {
  // Nothing is connected to, and a numeric address is not even looked up.
  const planned = async (host: string) => {
    const address = parseAddress(`postgres://${host}/shop`);
    return [tlsOf(address).ssl, await isTlsOptional(address)];
  };
  const verified = { rejectUnauthorized: true };
  for (const host of ["10.1.2.3", "172.18.0.2", "[fd00::1]"])
    expect(await planned(host)).toMatchObject([verified, true]);
  for (const host of ["203.0.113.7", "[2001:db8::1]"]) expect(await planned(host)).toMatchObject([verified, false]);
  for (const host of ["localhost", "127.0.0.1:5432", "[::1]", "%2Ftmp"])
    expect(await planned(host)).toEqual([false, false]);
});

describe.skipIf(lacks("openssl"))("a PostgreSQL that wants TLS", () => {
  let server: PostgresServer;
  let files: Certificates;

  beforeAll(async () => {
    files = makeCertificates(scratchFolder());
    for (const [name, secret] of Object.entries({ PASSWORD, KEY_PASSWORD, pgpass: `*:*:*:app:${PASSWORD}` }))
      files.save(name, secret);
    server = await startPostgres({ settings: { unix_socket_directories: "." } });
    await query(server.url, `CREATE ROLE app LOGIN PASSWORD '${PASSWORD}'; CREATE ROLE certified LOGIN`);
    await server.stop();
    const { uid, gid } = statSync(server.data);
    for (const name of ["server.crt", "server.key", "ca.crt"]) {
      copyFileSync(files.path(name), join(server.data, name));
      chownSync(join(server.data, name), uid, gid);
    }
    writeFileSync(join(server.data, "postgresql.auto.conf"), "ssl = on\nssl_ca_file = 'ca.crt'\n");
    writeFileSync(join(server.data, "pg_hba.conf"), ACCESS);
    await server.start();
  });

  afterEach(() => vi.unstubAllEnvs());

  afterAll(async () => {
    await server?.close();
    rmSync(files.path(""), { recursive: true, force: true });
  });

  /** In both arguments, `<name>` stands for a part of the server's address or a file's path. */
  async function signIn(url: string, variables: Variables = {}) {
    const places: Variables = { port: `${server.port}`, socket: server.data };
    const filled = (text: string) => text.replace(/<([\w.]+)>/g, (_, name) => places[name] ?? files.path(name));
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, filled(value));
    const database = new Database(`postgres://${filled(url)}`, { signal: new AbortController().signal });
    try {
      const sql = "SELECT current_user::text AS user, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
      return (await database.transaction((connection) => connection.query(sql)))[0];
    } finally {
      database.close();
    }
  }

  const AT = "127.0.0.1:<port>/postgres";
  const APP = `app:${encodeURIComponent(PASSWORD)}@${AT}`;
  const MISNAMED = APP.replace("127.0.0.1", "localhost");
  const CA = "sslrootcert=<ca.crt>";
  const PLACE = { PGHOST: "127.0.0.1", PGPORT: "<port>", PGDATABASE: "postgres", PGSSLROOTCERT: "<ca.crt>" };

  test.each<[string, string, Variables?]>([
    ["app", `${APP}?sslmode=verify-full&${CA}`],
    ["app", `${APP}?${CA}&application_name=x`, { PGPASSWORD: "another" }],
    ["app", `${APP}?${CA}&sslnegotiation=direct`],
    ["app", `${APP}?sslmode=prefer&${CA}`],
    ["app", `${APP}?sslmode=no-verify`],
    ["app", `${MISNAMED}?sslmode=verify-ca&${CA}`],
    ["app", `app@${AT}?${CA}`, { PGPASSWORD_FILE: "<PASSWORD>" }],
    ["app", `app@${AT}?${CA}`, { PGPASSFILE: "<pgpass>" }],
    ["app", "", { ...PLACE, PGUSER: "app", PGPASSWORD: PASSWORD, PGSSLMODE: "require" }],
    ["certified", `certified@${AT}?${CA}&sslcert=<client.crt>&sslkey=<locked.key>&sslpassword=${KEY_PASSWORD}`],
    [
      "certified",
      "certified@/postgres",
      { ...PLACE, PGSSLCERT: "<client.crt>", PGSSLKEY: "<locked.key>", PGSSLPASSWORD_FILE: "<KEY_PASSWORD>" },
    ],
  ])("signs %s in at postgres://%s with %j", async (user, url, variables) => {
    expect(await signIn(url, variables)).toEqual({ user, ssl: true });
  });

  test("only prefer and allow go on with a server that has no TLS", async () => {
    const plain = (process.env.DATABASE_URL as string).replace(/^.*?\/\//, "");
    for (const PGSSLMODE of ["prefer", "allow"])
      expect(await signIn(plain, { PGSSLMODE })).toMatchObject({ ssl: false });
    await expect(signIn(plain, { PGSSLMODE: "require" })).rejects.toThrow("add sslmode=disable");
  });

  test("a Unix socket uses no TLS, whatever the variables say", async () => {
    const variables = { ...PLACE, PGHOST: "<socket>", PGSSLMODE: "require", PGPASSWORD: PASSWORD };
    expect(await signIn("app@/postgres", variables)).toEqual({ user: "app", ssl: false });
  });

  test.each<[string, string, Variables?]>([
    ["add sslmode=verify-full", APP],
    ...["require", "prefer", "allow"].map((mode): [string, string] => ["certificate", `${APP}?sslmode=${mode}`]),
    ["certificate", `${APP}?sslmode=require&uselibpqcompat=true`],
    ["certificate", APP, { PGSSLMODE: "require", NODE_TLS_REJECT_UNAUTHORIZED: "0" }],
    ["certificate", `${APP}?sslmode=verify-ca&sslrootcert=<other.crt>`],
    ["certificate revoked", `${APP}?${CA}&sslcrl=<ca.crl>`],
    ["does not match certificate", `${MISNAMED}?${CA}`],
    ["needs sslrootcert", `${APP}?sslmode=verify-ca`],
    ["must be one of", APP, { PGSSLMODE: "verify_full" }],
    ["Check the user and password", `app:hunter2@${AT}?${CA}`],
    ["asks for a password. Set PGPASSWORD", `app@${AT}?${CA}`],
    ["PGPASSWORD_FILE names (ENOENT)", `app@${AT}?${CA}`, { PGPASSWORD_FILE: "hunter2" }],
    ["Check sslcert", `certified@${AT}?${CA}`],
    ["Check sslcert", `certified@${AT}?${CA}&sslcert=<stranger.crt>&sslkey=<stranger.key>`],
    ["the key's password", `certified@${AT}?${CA}&sslcert=<client.crt>&sslkey=<locked.key>&sslpassword=hunter2`],
    ["service files", `${APP}?service=shop`],
  ])("says %s at postgres://%s with %j", async (words, url, variables) => {
    const error = await signIn(url, variables).catch((error) => error);
    expect(error).toMatchObject({ kind: "usage", message: expect.stringContaining(words) });
    expect(inspect(error, { depth: null })).not.toContain("hunter2");
  });

  describe("with the privileges that the manual lists", () => {
    const manual = readFileSync(new URL("../../docs/security.md", import.meta.url), "utf8");
    const common = /```sql\n(.*?)```/s.exec(manual)?.[1] as string;
    const grantFor = (mode: string) => new RegExp(`\\| \`${mode}\` +\\| \`(GRANT .*?)\``).exec(manual)?.[1] as string;

    /** A role with nothing but the common grants and one more. */
    async function setUp(grant: string) {
      const [db, role, folder] = [await scratchDatabase(server.url), uniqueName(), scratchFolder()];
      const own = (sql: string) => db.query(sql.replaceAll("loader", role).replaceAll("shop", db.name));
      await own(`CREATE ROLE loader LOGIN PASSWORD 'hunter2'; REVOKE ALL ON DATABASE shop FROM PUBLIC;
        REVOKE ALL ON SCHEMA public FROM PUBLIC; CREATE SCHEMA sales;
        CREATE TABLE sales.orders (id int PRIMARY KEY, qty int CHECK (qty > 0), seen int);
        INSERT INTO sales.orders VALUES (1, 1, 0), (2, 1, 0); ${common}; ${grant}`);
      const target = `postgres://${role}:hunter2@127.0.0.1:${server.port}/${db.name}?sslrootcert=${files.path("ca.crt")}`;
      const rows = async () => (await db.query("SELECT id, qty FROM sales.orders ORDER BY id")).map(Object.values);
      return { db, role, own, folder, target, rows };
    }

    const row = (id: number, qty: number) => ({ id, qty, seen: 1 });
    const event = (op: string, id: number, qty: number) => ({
      op,
      source: {},
      ...(op === "d" ? { before: row(id, qty), after: null } : { before: null, after: row(id, qty) }),
    });

    test.each([
      { mode: "append", records: [row(3, 3), row(4, 0)], expected: "1:1 2:1 3:3" },
      { mode: "replace", records: [row(3, 3), row(4, 0)], expected: "3:3" },
      {
        mode: "upsert",
        records: [event("u", 1, 5), event("d", 2, 1), event("c", 3, 3), event("c", 4, 0)],
        more: { format: "debezium", key: ["id"], versionColumn: "seen" } as const,
        expected: "1:5 3:3",
      },
    ] as const)("$mode loads, and with any one less it does not", async ({ mode, records, expected, ...rest }) => {
      const grant = grantFor(mode);
      const { db, own, folder, target, rows } = await setUp(grant);
      const path = join(folder, "orders.jsonl");
      writeFileSync(path, records.map((record) => `${JSON.stringify(record)}\n`).join(""));
      const more = "more" in rest ? rest.more : {};
      const program = load("shop", { source: { kind: "file", path }, target, table: "sales.orders", mode, ...more });
      /** The first complaint, or how it ended. */
      const attempt = async () => {
        const stop = new AbortController();
        const outcome = await run(program, {
          state: join(folder, "state"),
          signal: stop.signal,
          onEvent: (event) => event.kind === "recovering" && stop.abort(event.error.message),
        });
        return stop.signal.reason ?? (outcome.kind === "failed" ? outcome.error.message : outcome.kind);
      };

      for (const privilege of /GRANT (.*) ON/.exec(grant)?.[1].split(", ") ?? []) {
        await own(`REVOKE ${privilege} ON sales.orders FROM loader`);
        expect(await attempt(), privilege).toContain("permission denied");
        await own(grant);
      }
      expect(await attempt()).toBe("done");
      expect((await rows()).map((pair) => pair.join(":")).join(" ")).toBe(expected);
      expect(await db.query("SELECT reason FROM onceflow.dead_letters")).toEqual([
        { reason: expect.stringContaining("orders_qty_check") },
      ]);
    });

    test("the command line creates a table and keeps its dead letters, from the variables alone", async () => {
      const { db, role, folder } = await setUp("GRANT CREATE ON SCHEMA sales TO loader");
      writeFileSync(join(folder, "new.jsonl"), '{"id":1}\nbroken\n');
      const env = {
        ...{ PGHOST: "127.0.0.1", PGPORT: `${server.port}`, PGDATABASE: db.name, PGUSER: role },
        ...{ PGPASSWORD_FILE: files.save("loader", "hunter2"), PGSSLROOTCERT: files.path("ca.crt") },
      };
      for (const [command, code] of Object.entries({ load: 3, status: 0, "dead-letters discard --yes": 0 })) {
        const args = [...command.split(" "), "new.jsonl", "postgres://", "--table", "sales.made"];
        expect(await runCli(args, { cwd: folder, env })).toMatchObject({ code });
      }
      expect([await db.count("sales.made"), await db.count("onceflow.dead_letters")]).toEqual([1, 0]);
    });
  });
});
