import type { MemoryContents, MemorySink } from "../memory-sink.ts";
import type { Machine, Store } from "./machine.ts";
import type { World } from "./world.ts";

/** What a fault can get at. */
export interface Scene {
  readonly world: World;
  /** The copy that is struck. */
  readonly machine: Machine;
  readonly stores: readonly Store[];
  /** Earlier contents of the state folder and of the lead, oldest first. */
  readonly diskBackups: readonly Map<string, Uint8Array>[];
  readonly leadBackups: MemoryContents[];
  readonly lead: MemorySink;
  /** Asks the struck copy to take a last checkpoint and end. */
  stop(): void;
  /** Starts another copy after a while. */
  startCopy(): void;
}

function kill({ machine, startCopy }: Scene): void {
  machine.process.kill();
  startCopy();
}

function killAnd(harm: (disk: Store["disk"], scene: Scene) => void) {
  return (scene: Scene) => {
    kill(scene);
    for (const { disk, holder } of scene.stores) if (!holder || holder.dead) harm(disk, scene);
  };
}

/** The faults that strike a copy at any instant. Those of a single call are `Mishap`s. */
export const STRIKES = {
  kill,
  "power cut": killAnd((disk) => {
    disk.files = disk.synced;
  }),
  "state deleted": killAnd((disk) => void disk.wipe()),
  "state rolled back": killAnd((disk, { world, diskBackups }) => {
    disk.files = disk.synced = world.pick(diskBackups);
  }),
  "state corrupted": killAnd((disk, { world }) => {
    const files = new Map(disk.files);
    const [key, bytes] = world.pick([...files]) ?? ["head", new Uint8Array(8)];
    const at = world.below(bytes.length);
    if (world.chance(0.5)) files.delete(key);
    else files.set(key, bytes.with(at, bytes[at] ^ 0x10));
    disk.files = disk.synced = files;
  }),
  "worker killed": ({ world, machine }) => void world.pick(machine.workers)?.kill(),
  frozen({ world, machine, startCopy }) {
    machine.process.freeze();
    world.at(world.now + world.latency(100), () => machine.process.wake());
    startCopy();
  },
  "second copy": ({ startCopy }) => startCopy(),
  stopped({ stop, startCopy }) {
    stop();
    startCopy();
  },
  failover({ world, lead, leadBackups }) {
    leadBackups.length = Math.max(1, leadBackups.length - world.pick([1, 1, 2, 4]));
    lead.contents = leadBackups[leadBackups.length - 1];
  },
} satisfies Record<string, (scene: Scene) => void>;
