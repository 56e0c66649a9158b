import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { styleText } from "node:util";
import pg from "pg";
import { OnceflowError } from "../../data/errors.ts";
import { ownModule } from "../../runtime/own-code.ts";
import { startPostgres } from "../../testing/services/postgres.ts";
import { Server } from "../../testing/services/server.ts";
import { EXIT } from "../exit.ts";
import { isTerminal } from "../report/reporter.ts";
import { stopSignal } from "../signals.ts";
import { grouped } from "../text.ts";
import { Orders } from "./orders.ts";

const KILLS = 3;
/** How long each loader works after its first checkpoint. */
const LIFE = 1000;
const DEADLINE = 60_000;
const MAIN = fileURLToPath(ownModule("cli/main"));

function say(text = "", style?: Parameters<typeof styleText>[0]): void {
  const styled = style && isTerminal(process.stdout) && process.stdout.hasColors();
  process.stdout.write(`${styled ? styleText(style, text) : text}\n`);
}

async function numberFrom(db: pg.Client, query: string): Promise<number> {
  const { rows } = await db.query({ text: query, rowMode: "array" });
  return Number(rows[0][0]);
}

/** Kills the loader at a moment when the database shows it in a transaction that has written. */
async function killMidWrite(loader: Server, db: pg.Client, signal: AbortSignal): Promise<void> {
  const writing = `SELECT count(*) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND backend_xid IS NOT NULL AND pid <> pg_backend_pid()`;
  const deadline = Date.now() + DEADLINE;
  while ((await numberFrom(db, writing)) === 0 && Date.now() < deadline) await sleep(5, undefined, { signal });
  await loader.signal("SIGKILL");
  if (Date.now() >= deadline || loader.log().includes('"event":"summary"')) {
    throw new OnceflowError("fatal", "DEMO_FAILED", `The loader was not at work when it was killed:\n${loader.log()}`);
  }
}

async function loadAndKill(loader: Server, orders: Orders, db: pg.Client, url: URL, signal: AbortSignal) {
  // The password stays out of the process list.
  const env = { ...process.env, PGPASSWORD: url.password };
  const target = `postgres://${url.username}@${url.host}${url.pathname}?sslmode=disable`;
  const load = [MAIN, "load", orders.path, target, "--table", "orders", "--checkpoint-every", "300ms"];
  const loaded = () => numberFrom(db, "SELECT count(*) FROM orders");
  const hasLoaded = () => {
    signal.throwIfAborted();
    return /"event":"checkpoint".*"run":\{"records":[1-9]/.test(loader.log());
  };

  await orders.place();
  const closing = new AbortController();
  const killing = async () => {
    for (let life = 1; life <= KILLS; life++) {
      await loader.start(process.execPath, [...load, "--follow"], hasLoaded, { env });
      await sleep(LIFE, undefined, { signal });
      await killMidWrite(loader, db, signal);
      const placed = orders.count;
      const progress = `${grouped(await loaded()).padStart(9)} of ${grouped(placed)} orders`;
      say(`  Run ${life}  killed with SIGKILL  ${progress} in the table`, "yellow");
    }
  };
  await Promise.all([orders.flow(closing.signal), killing().finally(() => closing.abort())]);
  await loader.run(process.execPath, load, { env });
  say(
    `  Run ${KILLS + 1}  read to the end      ${grouped(await loaded()).padStart(9)} of ${grouped(orders.count)} orders in the table`,
  );
}

async function audit(orders: Orders, db: pg.Client): Promise<boolean> {
  const { rows } = await db.query(
    `SELECT count(*)::int AS out, count(DISTINCT id) FILTER (WHERE id BETWEEN 1 AND $1)::int AS kept, sum(cents)::text AS cents
     FROM orders`,
    [orders.count],
  );
  const [{ out, kept, cents }] = rows;
  const figures = { in: orders.count, out, lost: orders.count - kept, duplicated: out - kept };
  say("Audit, counted in SQL", "bold");
  for (const [name, figure] of Object.entries(figures)) say(`  ${name.padEnd(11)}${grouped(figure).padStart(10)}`);
  return figures.lost === 0 && figures.duplicated === 0 && Number(cents) === orders.cents;
}

/** `onceflow demo`. Both the server and the loader end with this process, however it ends. */
export async function demo(): Promise<number> {
  const signal = stopSignal();
  const closers: (() => Promise<void>)[] = [];
  try {
    say("Starting a throwaway PostgreSQL…", "dim");
    const server = await startPostgres();
    closers.push(server.close);
    const loader = new Server("Loader", tmpdir(), "SIGKILL");
    closers.push(() => loader.close());
    const db = new pg.Client({ connectionString: server.url, ssl: false });
    await db.connect();
    closers.push(() => db.end());

    say("\nOrders stream into a file, and this command loads them into a table with no key:");
    say("  onceflow load orders.jsonl postgres://… --table orders --follow\n", "bold");
    say(`It is killed ${KILLS} times in the middle of a transaction, and each time just run again.`);
    const orders = new Orders(join(loader.folder, "orders.jsonl"));
    await loadAndKill(loader, orders, db, new URL(server.url), signal);
    say();
    const exact = await audit(orders, db);
    if (!exact) throw new OnceflowError("fatal", "DEMO_FAILED", "The table does not hold the orders that were placed.");
    say("\nEvery order is in the table exactly once, and the amounts add up.", "green");
    return EXIT.done;
  } catch (error) {
    if (!signal.aborted) throw error;
    say("\nStopped. Nothing is left behind.");
    return EXIT.done;
  } finally {
    for (const close of closers.reverse()) await close();
  }
}
