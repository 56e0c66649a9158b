import { tally } from "../../../data/tally.ts";
import { HttpReceiver } from "../../http-receiver.ts";
import type { Outlet, Snapshot } from "./kinds.ts";

/** Of the requests to a disturbed run's receiver, every so many meets a passing error. */
const BUSY_EVERY = 23;

function snapshotOf(rowsOf: (target: string) => string[]): Snapshot {
  return {
    query: () => Promise.reject(new Error("an HTTP receiver answers no SQL")),
    count: async (target) => rowsOf(target).length,
    digest: async (target) => rowsOf(target).join(),
    standing: async () => undefined,
    rows: async (target) => tally(rowsOf(target)),
  };
}

/** A receiver that ignores what it has seen. `GET /<target>` gives a target's rows as JSON Lines. */
export async function openReceiver(): Promise<Outlet<{ readonly url: string }>> {
  const receiver = await HttpReceiver.start();
  let requests = 0;
  const rowsOf = (target: string) => receiver.rows(target);
  receiver.intercept = ({ request: { method, url = "" } }) => {
    if (method === "GET")
      return {
        status: 200,
        body: rowsOf(decodeURIComponent(url.slice(1)))
          .map((row) => `${row}\n`)
          .join(""),
      };
    return url.endsWith("?disturbed") && ++requests % BUSY_EVERY === 0 ? { status: 503 } : undefined;
  };
  return {
    place: (disturbed) => ({ url: `${receiver.url}/${disturbed ? "?disturbed" : ""}` }),
    async read(use) {
      const [clash] = receiver.clashes;
      if (clash) throw new Error(`The HTTP receiver got the key of ${clash} again, with another body.`);
      return use(snapshotOf(rowsOf));
    },
    close: () => receiver.close(),
  };
}
