import { type KeyedLogic, keyedOperator } from "../../operators/keyed.ts";
import type { Operator, OperatorContext } from "../../operators/operator.ts";
import { NONE } from "../../state/table.ts";
import { Words } from "../../state/words.ts";

/** A few watermarks that only rise, as the whole state of a step that runs in one worker. */
export class Watermarks {
  readonly #context: OperatorContext;
  readonly #key = new Words();
  #values: number[];
  #restored = false;

  constructor(context: OperatorContext, count: number, floor: number) {
    this.#context = context;
    this.#values = new Array(count).fill(floor);
  }

  /** As of the last `restore` or `raise`. */
  get least(): number {
    return Math.min(...this.#values);
  }

  /** Says whether it was lower. */
  raise(index: number, watermark: number): boolean {
    if (watermark <= this.#values[index]) return false;
    this.#values[index] = watermark;
    const words = this.#values.reduce((all, value) => all.pushFloat(value), new Words());
    this.#context.state.tableOf(this.#key).put(this.#key, words);
    return true;
  }

  /** An operator whose calls may use these watermarks. */
  operator({
    rows,
    now,
    watermark,
  }: Required<Pick<KeyedLogic, "rows" | "now">> & Pick<KeyedLogic, "watermark">): Operator {
    return keyedOperator(this.#context, {
      rows: (...range) => {
        this.#restore();
        return rows(...range);
      },
      now: (input) => {
        this.#restore();
        return now(input);
      },
      watermark,
    });
  }

  #restore(): void {
    if (this.#restored) return;
    this.#restored = true;
    const table = this.#context.state.tableOf(this.#key);
    const entry = table.find(this.#key);
    if (entry !== NONE)
      this.#values = this.#values.map((_, i) => table.view.getFloat64(table.valueAt(entry) + 8 * i, true));
  }
}
