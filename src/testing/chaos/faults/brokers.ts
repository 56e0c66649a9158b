import { counted } from "../../../cli/text.ts";
import type { Scene } from "../scene.ts";
import type { ScratchKafka } from "../servers/kafka.ts";
import { type Fault, setback } from "./fault.ts";

export async function needsOwnKafka({ subject, servers }: Scene): Promise<string | undefined> {
  if (!subject.feeds.some(({ inlet }) => inlet.offsets)) return "the pipeline reads no topic";
  return (await servers.kafka()).brokers.length > 0 ? undefined : "the harness did not start these brokers";
}

/**
 * The producer rests meanwhile, lest its own retries repeat a batch. So the loader is held still until it has
 * a backlog, and meets the change in the middle of that.
 */
async function withBacklog<T>(scene: Scene, change: (kafka: ScratchKafka, thaw: () => Promise<void>) => Promise<T>) {
  const kafka = await scene.servers.kafka();
  const thaw = await scene.freeze();
  await scene.rest();
  for (let bursts = 0; bursts < 8; bursts++) await scene.produce(250);
  await scene.hit();
  const result = await change(kafka, thaw);
  await kafka.settled();
  scene.flow();
  return result;
}

export const restartBroker: Fault = {
  weight: 0.5,
  unfit: needsOwnKafka,
  strike: (scene, dice) =>
    withBacklog(scene, async (kafka, thaw) => {
      const { leader } = dice.pick(await kafka.partitions());
      const noticed = setback(scene);
      await kafka.brokers[leader - 1].kill();
      await thaw();
      const proof = await noticed();
      await kafka.brokers[leader - 1].start();
      return `broker ${leader}, a leader, ended by SIGKILL${proof}`;
    }),
};

export const moveLeaders: Fault = {
  weight: 1.5,
  async unfit(scene) {
    const unfit = await needsOwnKafka(scene);
    return unfit ?? ((await scene.servers.kafka()).brokers.length > 1 ? undefined : "there is only one broker");
  },
  strike: (scene) =>
    withBacklog(scene, async (kafka, thaw) => {
      const moved = await kafka.moveLeaders();
      await thaw();
      return `${counted(moved, "partition")} got a new leader`;
    }),
};
