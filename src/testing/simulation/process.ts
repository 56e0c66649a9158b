import { OnceflowError } from "../../data/errors.ts";
import type { Clock } from "../../runtime/clock.ts";
import type { World } from "./world.ts";

/** What becomes of a call to a server. */
export type Mishap = "lost request" | "lost reply" | "late request";

export interface Network {
  /** Called as each call leaves. It may also strike with a fault of another kind. */
  mishap(process: Process, call: string): Mishap | undefined;
  /** Called after each call has taken effect. */
  served(): void;
}

/** A simulated process. Once it is killed nothing more happens in it, and while it is frozen everything waits. */
export class Process {
  readonly name: string;
  readonly world: World;
  readonly clock: Clock;
  readonly #network: Network;
  #dead = false;
  #held: (() => void)[] | undefined;

  constructor(name: string, world: World, network: Network) {
    this.name = name;
    this.world = world;
    this.#network = network;
    this.clock = {
      now: () => world.now,
      elapsed: () => world.now,
      soon: (callback) => void this.at(world.now + world.latency(0.2), callback),
      after: (delay, callback) => this.at(world.now + delay, callback),
    };
  }

  get dead(): boolean {
    return this.#dead;
  }

  get frozen(): boolean {
    return this.#held !== undefined;
  }

  kill(): void {
    this.#dead = true;
  }

  freeze(): void {
    this.#held ??= [];
  }

  wake(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const callback of held) this.#whenRunning(callback);
  }

  at(time: number, callback: () => void): () => void {
    let cancelled = false;
    const cancel = this.world.at(time, () => this.#whenRunning(() => cancelled || callback()));
    return () => {
      cancelled = true;
      cancel();
    };
  }

  /** A call to a server. One that has left takes effect even if this process is killed meanwhile. */
  call<T>(what: string, effect: () => Promise<T>): Promise<T> {
    const { world } = this;
    return new Promise((resolve, reject) => {
      const answer = (deliver: () => void) => this.at(world.now + world.latency(0.5), deliver);
      const fail = () => reject(new OnceflowError("passing", "LINK_FAILED", `No answer to ${what}.`));
      this.#whenRunning(() => {
        const mishap = this.#network.mishap(this, what);
        if (mishap) answer(fail);
        if (mishap === "lost request") return;
        world.at(world.now + world.latency(mishap === "late request" ? 120 : 0.5), async () => {
          const [result] = await Promise.allSettled([effect()]);
          this.#network.served();
          if (!mishap) answer(() => (result.status === "fulfilled" ? resolve(result.value) : reject(result.reason)));
        });
      });
    });
  }

  #whenRunning(callback: () => void): void {
    if (this.#dead) return;
    if (this.#held) this.#held.push(callback);
    else callback();
  }
}
