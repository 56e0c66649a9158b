import { deserialize, serialize } from "node:v8";
import { messageOf } from "../data/errors.ts";
import type { Remember } from "../plan/plan.ts";

/** What a pipeline's `prepare` was told, by question. Each is serialized, in base64. */
export type Answers = Readonly<Record<string, string>>;

/** Answers a `prepare` from the cache, so that it connects to nothing. */
export class Answerer {
  /** All that it has given. */
  readonly given = new Map<string, string>();
  /** Some of that came from the cache. */
  remembered = false;
  readonly #cached: Answers;
  readonly #anew: boolean;
  readonly #notice: (text: string) => void;

  /** With `anew` it asks again, and the cache stands in only where that fails. */
  constructor(cached: Answers, anew: boolean, notice: (text: string) => void) {
    this.#cached = cached;
    this.#anew = anew;
    this.#notice = notice;
  }

  readonly remember: Remember = async (question, ask) => {
    const answer = this.given.get(question) ?? (await this.#answer(question, ask));
    this.given.set(question, answer);
    return deserialize(Buffer.from(answer, "base64"));
  };

  async #answer(question: string, ask: () => Promise<unknown>): Promise<string> {
    const known = Object.hasOwn(this.#cached, question);
    try {
      if (this.#anew || !known) return serialize(await ask()).toString("base64");
    } catch (error) {
      if (!known) throw error;
      this.#notice(`${messageOf(error)} What the cache knows is used instead.`);
    }
    this.remembered = true;
    return this.#cached[question];
  }
}
