import { type Patience, pluginError, Retrier, within } from "../../clients/calls.ts";
import { messageOf, OnceflowError, type Refusal } from "../../data/errors.ts";
import type { Change, Plugin } from "./options.ts";

/** Calls one plugin's functions: it keeps the clients, bounds the time, repeats, and finds the rows to blame. */
export class Caller {
  readonly #plugin: Plugin;
  readonly #who: string;
  readonly #signal: AbortSignal;
  readonly #retrier: Retrier;
  readonly #idle: { readonly client: unknown }[] = [];
  #closed = false;

  constructor(plugin: Plugin, patience: Patience) {
    this.#plugin = plugin;
    this.#who = `The ${plugin.kind} sink`;
    this.#signal = patience.signal;
    this.#retrier = new Retrier(patience);
  }

  /** Throws unless a client can be made. */
  async reach(): Promise<void> {
    await this.#release(await this.#acquire(this.#signal));
  }

  /** Returns once each change is stored or refused. */
  async send(table: string, changes: readonly Change<unknown>[], signal: AbortSignal): Promise<readonly Refusal[]> {
    const answer = await this.#retrier.persist(() => this.#write(table, changes, signal), signal);
    if (typeof answer !== "string") return answer;
    if (changes.length === 1) return [{ row: 0, reason: answer }];
    const half = changes.length >> 1;
    const early = await this.send(table, changes.slice(0, half), signal);
    const late = await this.send(table, changes.slice(half), signal);
    return [...early, ...late.map(({ row, reason }) => ({ row: row + half, reason }))];
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#idle.splice(0).map(({ client }) => this.#discard(client)));
  }

  /** Gives the refusals, or the reason why the call was refused as a whole. */
  async #write(table: string, changes: readonly Change<unknown>[], parent: AbortSignal) {
    const { client } = await this.#acquire(parent);
    let answer: unknown;
    try {
      // A list of its own, since the call may be made again.
      const write = (signal: AbortSignal) => this.#plugin.write([...changes], { client, table, signal });
      answer = await within(this.#who, this.#plugin.timeout, parent, write);
    } catch (error) {
      const said = this.#classify(error, parent);
      if (said === "refused") {
        await this.#release({ client });
        return messageOf(error) || "The sink refused it.";
      }
      void this.#discard(client);
      throw pluginError(this.#who, error, said);
    }
    await this.#release({ client });
    return Array.isArray(answer) ? this.#checked(answer, changes.length) : [];
  }

  #checked(refusals: readonly Refusal[], count: number): Refusal[] {
    const fits = (refusal: Refusal) =>
      Number.isInteger(refusal?.row) && refusal.row >= 0 && refusal.row < count && typeof refusal.reason === "string";
    if (refusals.every(fits)) return [...new Map(refusals.map(({ row, reason }) => [row, { row, reason }])).values()];
    const rule = "nothing, or a list of { row, reason } in which row is the index of a change";
    throw new OnceflowError("fatal", "PLUGIN_FAILED", `${this.#who}'s write must return ${rule}.`);
  }

  /** A call that ran out of time or was given up is not the plugin's to judge. */
  #classify(error: unknown, parent: AbortSignal) {
    return parent.aborted || Object(error).code === "NO_ANSWER" ? undefined : this.#plugin.classify?.(error);
  }

  async #acquire(parent: AbortSignal): Promise<{ readonly client: unknown }> {
    const connect = async (signal: AbortSignal) => {
      const client = await this.#plugin.connect?.(signal);
      if (signal.aborted) void this.#discard(client);
      return { client };
    };
    return (
      this.#idle.pop() ??
      within(this.#who, this.#plugin.timeout, parent, connect).catch((error) => {
        throw pluginError(this.#who, error, this.#classify(error, parent));
      })
    );
  }

  async #release(held: { readonly client: unknown }): Promise<void> {
    if (this.#closed) await this.#discard(held.client);
    else this.#idle.push(held);
  }

  async #discard(client: unknown): Promise<void> {
    try {
      await this.#plugin.close?.(client);
    } catch {
      // A client that has failed often fails to close too.
    }
  }
}
