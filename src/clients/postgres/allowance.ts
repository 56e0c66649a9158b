import { queue } from "../../data/queue.ts";
import type { Connection } from "./connection.ts";

/** An idle connection's temporary tables hold back vacuum, and firewalls forget it. */
const IDLE_MILLISECONDS = 5 * 60_000;
const MOST_IDLE = 2;
/** Short transactions have connections of their own, since one may be the claim that ends what the long ones wait for. */
const MOST_SHORT = 2;

/** Lets a number of holders in, in the order in which they came. */
class Seats {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(count: number) {
    this.#free = count;
  }

  /** Gives the function that frees the seat. */
  async take(signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    if (this.#free > 0) this.#free--;
    else {
      await new Promise<void>((resolve, reject) => {
        const abort = () => this.#waiting.delete(enter) && reject(signal.reason);
        const enter = () => {
          signal.removeEventListener("abort", abort);
          resolve();
        };
        signal.addEventListener("abort", abort);
        this.#waiting.add(enter);
      });
    }
    return () => {
      const [next] = this.#waiting;
      if (this.#waiting.delete(next)) next();
      else this.#free++;
    };
  }
}

/** The connections to one server that a session may have, or that the shards of a process share. */
export class Allowance {
  /** Silent connections are asked about one at a time. */
  readonly probing = queue();
  readonly #idle = new Map<Connection, NodeJS.Timeout>();
  readonly #mostIdle: number;
  readonly #long: Seats;
  readonly #short: Seats;

  /** `long` is how many checkpoints may be open at once. With none, nothing waits. */
  constructor(long?: number) {
    this.#long = new Seats(long ?? Infinity);
    this.#short = new Seats(long === undefined ? Infinity : MOST_SHORT);
    this.#mostIdle = long === undefined ? MOST_IDLE : long + MOST_SHORT;
  }

  take(long: boolean, signal: AbortSignal): Promise<() => void> {
    return (long ? this.#long : this.#short).take(signal);
  }

  keep(connection: Connection): void {
    if (this.#idle.size >= this.#mostIdle) connection.close();
    else this.#idle.set(connection, setTimeout(() => this.#drop(connection), IDLE_MILLISECONDS).unref());
  }

  reuse(): Connection | undefined {
    for (const [connection, timer] of this.#idle) {
      clearTimeout(timer);
      this.#idle.delete(connection);
      if (!connection.closed) return connection;
    }
    return undefined;
  }

  closeIdle(): void {
    for (const connection of this.#idle.keys()) this.#drop(connection);
  }

  #drop(connection: Connection): void {
    clearTimeout(this.#idle.get(connection));
    this.#idle.delete(connection);
    connection.close();
  }
}
