import type { Batch } from "../data/batch.ts";
import { json } from "../data/formats/json/json.ts";
import type { Operator, Pause } from "../operators/operator.ts";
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

  protected override send(batch: Batch, output: number): void {
    const { replay } = this.turn;
    if (!replay) {
      super.send(batch, output);
      return;
    }
    const { index, consumers } = this.#place;
    const { step, before, entries, open } = replay;
    const among = (nodes: readonly number[]) => (outlet: Outlet) => nodes.includes(consumers.get(outlet) as number);
    const onTheWay = before.includes(index);
    const all = this.#outlets[output];
    const onward = onTheWay ? all.filter(among([...before, ...entries])) : all;
    for (const outlet of open ? onward.filter(among(open)) : onward) outlet.send(this.turn, batch);
    if (!onTheWay || onward.length > 0) return;
    const reason = `The record now takes another branch than that of ${step}. Send it through the source again.`;
    for (let row = 0; row < batch.length; row++) this.refuse(batch, row, reason);
  }

  /** A letter that is refused on the way to its step keeps that step, or it would next go to the other branches too. */
  override refuse(...[batch, row, reason, as]: Parameters<Step["refuse"]>): void {
    const { replay } = this.turn;
    if (!replay?.before.includes(this.#place.index) || !batch.origins) super.refuse(batch, row, reason, as);
    else this.report.refusals.push({ step: replay.step, record: batch.origins[row], reason });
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

/** An operator that also takes the letters which hold its own rows as JSON. */
export function takingRows(operator: Operator, step: Step, index: number, host: DecodeHost): Operator {
  let decode: Operator | undefined;
  let decoded: Batch | undefined;
  let cursor = 0;
  async function create() {
    const rows = { format: json(step.input), metadata: [], unpacker: async () => () => [] };
    const emit = (batch: Batch) => {
      if (batch.length > 0 && step.turn.replay?.open?.includes(index) !== false) decoded = batch;
    };
    decode = await decodeOperator(rows, step.input, { emit }, host);
  }
  function feed(): Pause | undefined {
    if (!decode) return { cursor: 0, until: create() };
    if (!decoded) return decode.advance?.(step.watermark);
    const pause = operator.push(decoded, cursor);
    cursor = pause?.cursor ?? 0;
    if (!pause) decoded = undefined;
    return pause ?? { cursor: 0 };
  }
  return {
    push: operator.push.bind(operator),
    advance(watermark) {
      const { replay, source } = step.turn;
      return (source === undefined && replay?.entries.includes(index) && feed()) || operator.advance?.(watermark);
    },
    watermark: operator.watermark?.bind(operator),
  };
}
