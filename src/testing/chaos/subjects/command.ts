import { counted, grouped } from "../../../cli/text.ts";
import { openDatabase } from "../connectors/database.ts";
import type { Snapshot } from "../connectors/kinds.ts";
import { openTopic } from "../connectors/topic.ts";
import { Feed } from "../feed.ts";
import type { CommandOptions } from "../options.ts";
import { readWhenUp } from "../wait.ts";
import type { Setting, Subject } from "./subject.ts";

const TABLE = "orders";
/** It has no key, which would hide a loader's repeats. */
const SETUP = `CREATE TABLE ${TABLE} (id bigint, cents int, note text)`;

/** A loader that has lost records never completes its table, so this much silence at the end must do, in milliseconds. */
const QUIET = 5000;

function orderOf(index: number) {
  const id = index + 1;
  return { id, cents: (id * 37) % 10_000, note: `order ${id}` };
}

async function number(snapshot: Snapshot, what: string, where = "true", values: unknown[] = []): Promise<number> {
  return Number((await snapshot.query<{ n: string }>(`SELECT ${what} AS n FROM ${TABLE} WHERE ${where}`, values))[0].n);
}

/** Any loader that follows a topic into a table. The right output is the input, so it needs no undisturbed run. */
export async function commandSubject({ command, partitions = 4 }: CommandOptions, setting: Setting): Promise<Subject> {
  const { servers, folder, dice, findings, own } = setting;
  const ground = { servers, folder, partitions };
  const inlet = own(await openTopic(ground, (partition, offset) => `${TABLE}[${partition}]@${offset}`));
  const outlet = own(await openDatabase(ground, { inputs: [], setup: SETUP }));
  const feed = new Feed(TABLE, inlet, orderOf, 0, dice.fork());
  (await servers.postgres()).proxy.anyCommit = true;
  let checked: readonly number[] = [];
  let loaded = 0;

  return {
    kind: "command",
    reloads: false,
    feeds: [feed],
    stores: [{ id: TABLE, kind: "postgres", outlet, targets: [TABLE], rewritten: [] }],
    lead: undefined,
    get loaded() {
      return loaded;
    },
    mostLoaded: async () => (await outlet.read((snapshot) => number(snapshot, "max(id)"))) ?? feed.count,
    launch(state) {
      const { brokers, topic, group } = inlet.place(true);
      const places = {
        KAFKA_BROKERS: brokers.join(","),
        TOPIC: topic,
        GROUP: group,
        DATABASE_URL: outlet.place(true).url,
      };
      return { program: "sh", args: ["-c", command], env: { ...places, TABLE, STATE_DIR: state } };
    },
    async observe(_store, snapshot, offsets) {
      const newest = await number(snapshot, "max(id)");
      if (newest !== loaded) setting.progressed(newest);
      loaded = newest;
      const committed = offsets.get(feed);
      if (!committed) return;
      if (committed.some((offset, partition) => offset > feed.log[partition].length)) {
        findings.fail("offsets", `The group's offsets, ${committed.join(", ")}, lay past the end of the topic.`);
      }
      // Offsets that a failover excuses read as 0, and what lies below them is checked again later.
      const ids = committed.flatMap((offset, p) =>
        feed.log[p].slice(checked[p] ?? 0, offset).map((index) => index + 1),
      );
      const missing = ids.length && ids.length - (await number(snapshot, "count(DISTINCT id)", "id = ANY($1)", [ids]));
      if (missing > 0) {
        const what = `The group's offsets were ${committed.map(grouped).join(" / ")}`;
        findings.fail("offsets", `${what} while the table lacked ${counted(missing, "record")} below them.`);
      }
      checked = committed;
    },
    async finish(scene) {
      await scene.until("the last record", () => loaded >= feed.count);
      const distinct = () => readWhenUp(outlet, (snapshot) => number(snapshot, "count(DISTINCT id)"));
      for (let held = await distinct(); held < feed.count; held = await distinct()) {
        if (!(await scene.within(QUIET, async () => (await distinct()) > held))) break;
      }
      await scene.stop();
    },
    conclude: () => findings.skip("reader", "a command does not tell its checkpoints"),
    async undisturbed() {
      // As the server writes a row as JSON: shorter names first.
      const text = ({ id, cents, note }: ReturnType<typeof orderOf>) =>
        `{"id": ${id}, "note": "${note}", "cents": ${cents}}`;
      return new Map([[TABLE, new Map(Array.from({ length: feed.count }, (_, index) => [text(orderOf(index)), 1]))]]);
    },
  };
}
