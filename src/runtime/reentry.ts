import type { Batch } from "../data/batch.ts";
import { json } from "../data/formats/json/json.ts";
import type { Operator } from "../operators/operator.ts";
import { type DecodeHost, decodeOperator } from "./decode.ts";
import type { Outlet } from "./outlet.ts";
import { Step, type StepHost, type StepOptions } from "./step.ts";

// What a worker does differently in a turn that replays dead letters.

interface Place {
  /** The step's node. */
  readonly index: number;
  readonly consumers: ReadonlyMap<Outlet, number>;
  readonly floor: number | undefined;
}

/** A step that passes replayed records only towards the step that refused them. */
export class GatedStep extends Step {
  readonly floor: number | undefined;
  readonly #outlets: StepOptions["outlets"];
  readonly #place: Place;

  constructor(options: StepOptions, host: StepHost, place: Place) {
    super(options, host);
    this.#outlets = options.outlets;
    this.#place = place;
    this.floor = place.floor;
  }

  override emit(batch: Batch, output = 0): void {
    const { replay } = this.turn;
    const { index, consumers } = this.#place;
    if (!replay?.before.includes(index) || batch.length === 0) {
      super.emit(batch, output);
      return;
    }
    const { step, before, entries } = replay;
    const onward = [...before, ...entries];
    const open = this.#outlets[output].filter((outlet) => onward.includes(consumers.get(outlet) as number));
    for (const outlet of open) outlet.send(this.turn, batch);
    const reason = `The record now takes another branch than that of ${step}. Send it through the source again.`;
    for (let row = 0; open.length === 0 && row < batch.length; row++) this.refuse(batch, row, reason, { step });
  }
}

/** An operator that would drop a replayed record for having seen it. */
export function bypassed(operator: Operator, step: Step, index: number): Operator {
  return {
    ...operator,
    push: (batch, cursor) =>
      step.turn.replay?.before.includes(index) ? void step.emit(batch) : operator.push(batch, cursor),
  };
}

/** A sink's operator that also takes the letters which hold its own rows as JSON. */
export function takingRows(encode: Operator, step: Step, index: number, host: DecodeHost): Operator {
  let decode: Operator | undefined;
  async function create() {
    const rows = { format: json(step.input), metadata: [], unpacker: async () => () => [] };
    decode = await decodeOperator(rows, step.input, { emit: (batch) => encode.push(batch, 0) }, host);
  }
  return {
    push: (batch, cursor) => encode.push(batch, cursor),
    advance(watermark) {
      const { replay, source } = step.turn;
      if (source !== undefined || !replay?.entries.includes(index)) return encode.advance?.(watermark);
      return decode ? decode.advance?.(watermark) : { cursor: 0, until: create() };
    },
  };
}
