import { setTimeout as sleep } from "node:timers/promises";
import { counted } from "../../../cli/text.ts";
import type { Dice } from "../../dice.ts";
import type { CaughtCommit, CommitFault, TcpProxy } from "../../proxy.ts";
import type { Scene } from "../scene.ts";
import { needsOwnKafka } from "./brokers.ts";
import { type Fault, needsPostgres, setback } from "./fault.ts";

type Disturbance = (proxies: readonly TcpProxy[], scene: Scene, dice: Dice) => Promise<string | undefined>;

/** Longer than the loader waits for a silent database, in milliseconds. */
const LONG_STALL = 4000;
const DELAYS = 6;

function sum(proxies: readonly TcpProxy[], count: (proxy: TcpProxy) => number): number {
  return proxies.reduce((total, proxy) => total + count(proxy), 0);
}

/** Holds all traffic back while `meanwhile` runs, and gives how many bytes that was. */
async function holding(proxies: readonly TcpProxy[], meanwhile: Promise<unknown>): Promise<number> {
  for (const proxy of proxies) proxy.stall("all");
  await meanwhile;
  const held = sum(proxies, (proxy) => proxy.held);
  for (const proxy of proxies) proxy.resume();
  return held;
}

const cut: Disturbance = async (proxies, scene, dice) => {
  await sleep(dice.below(60));
  const links = sum(proxies, (proxy) => proxy.cut());
  await scene.hit();
  return links > 0 ? `reset ${counted(links, "link")}` : undefined;
};

/** Now and then it lasts until the loader gives its links up. What they held then arrives late. */
const stall: Disturbance = async (proxies, scene, dice) => {
  const heard = scene.loader.since();
  const began = performance.now();
  const silence = scene.within(dice.below(4) === 0 ? LONG_STALL : 100 + dice.below(400), () => heard("recovering"));
  const held = await holding(proxies, Promise.all([scene.hit(), silence]));
  const gaveUp = heard("recovering") ? `; the loader reported ${heard("recovering")?.code}` : "";
  return held > 0
    ? `held ${counted(held, "byte")} for ${Math.round(performance.now() - began)} ms${gaveUp}`
    : undefined;
};

const delay: Disturbance = async (proxies, scene, dice) => {
  await scene.hit();
  let held = 0;
  for (let round = 0; round < DELAYS; round++) held += await holding(proxies, sleep(10 + dice.below(90)));
  return held > 0 ? `delayed ${counted(held, "byte")} by up to 100 ms each` : undefined;
};

function onPostgres(weight: number, disturb: Disturbance): Fault {
  return {
    weight,
    unfit: needsPostgres,
    strike: async (scene, dice) => disturb([(await scene.servers.postgres()).proxy], scene, dice),
  };
}

function onKafka(weight: number, disturb: Disturbance): Fault {
  return {
    weight,
    unfit: needsOwnKafka,
    strike: async (scene, dice) => disturb((await scene.servers.kafka()).proxies, scene, dice),
  };
}

export const LINK_FAULTS = {
  "cut-postgres": onPostgres(14, cut),
  "stall-postgres": onPostgres(4, stall),
  "delay-postgres": onPostgres(4, delay),
  "cut-kafka": onKafka(10, cut),
  "stall-kafka": onKafka(3, stall),
  "delay-kafka": onKafka(4, delay),
};

/** Strikes the COMMIT of a checkpoint, and then lets `after` say what became of it. */
function onCommit(
  fault: CommitFault,
  after: (commit: CaughtCommit, scene: Scene, dice: Dice) => Promise<string>,
): Fault {
  return {
    weight: 10,
    async unfit(scene) {
      if (needsPostgres(scene)) return needsPostgres(scene);
      const { proxy } = await scene.servers.postgres();
      const before = proxy.commits;
      const commits = await scene.caughtUp().then(() => scene.within(1000, () => proxy.commits > before));
      return commits ? undefined : "the loader sends no plain COMMIT that the proxy knows";
    },
    async strike(scene, dice) {
      const { proxy } = await scene.servers.postgres();
      const noticed = setback(scene);
      let commit: CaughtCommit | undefined;
      void proxy.onCommit(fault).then((caught) => {
        commit = caught;
      });
      await scene.until("a COMMIT", () => commit);
      await scene.hit();
      const proof = await noticed();
      return (await after(commit as CaughtCommit, scene, dice)) + proof;
    },
  };
}

export const COMMIT_FAULTS = {
  "lose-commit": onCommit("drop-request", async () => "a COMMIT never reached the server"),
  "lose-commit-reply": onCommit("drop-reply", async () => "the server committed, and its answer was dropped"),
  "late-commit": onCommit("delay-request", async (commit, _scene, dice) => {
    // The loader is on its way back to the ledger meanwhile, so either may come first.
    await sleep(dice.below(300));
    const arrived = await commit.release();
    return `a COMMIT was held past the client's hang-up, and ${arrived ? "then delivered" : "its transaction was ended first"}`;
  }),
};
