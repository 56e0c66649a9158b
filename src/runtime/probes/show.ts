import type { Batch } from "../../data/batch.ts";
import { rowJson } from "../../data/render.ts";
import type { Schema } from "../../data/types.ts";
import { rowReader } from "../../data/values.ts";
import type { Operator, OperatorContext } from "../../operators/operator.ts";
import { timeText } from "../../operators/peek.ts";
import { fieldsEncoder } from "../../state/keys.ts";
import { Words } from "../../state/words.ts";
import { shownFields } from "./chart.ts";
import type { Stop } from "./orders.ts";

/** A record can be 64 MiB, which nobody reads. */
const MOST_CHARACTERS = 16_384;

export function cutShort(text: string): string {
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
}

/** Some rows of a batch, as JSON. */
export function rowTexts(schema: Schema, batch: Batch, start: number, count: number): string[] {
  const shown = shownFields(schema);
  const render = rowJson(shown.schema);
  const visible = { ...batch, columns: shown.columns.map((at) => batch.columns[at]) };
  return Array.from({ length: Math.min(count, batch.length - start) }, (_, i) => cutShort(render(visible, start + i)));
}

export function rowShown(schema: Schema, batch: Batch, row: number): Pick<Stop, "row" | "json"> {
  const shown = shownFields(schema);
  const columns = shown.columns.map((at) => batch.columns[at]);
  return { row: rowReader(shown.schema)(columns, row), json: rowTexts(schema, batch, row, 1)[0] };
}

/** The key of a row, and what a keyed operator holds for it. */
export function stateShown(
  operator: Operator,
  { input, state }: OperatorContext,
  keys: readonly string[],
  batch: Batch,
  row: number,
): Pick<Stop, "key" | "state"> {
  const clock = operator.clock?.();
  if (clock) return { key: undefined, state: { watermark: timeText(clock.watermark), newest: timeText(clock.newest) } };
  const key = new Words();
  fieldsEncoder(input, keys, "key")(batch)(key, row);
  const values = rowShown(input, batch, row).row;
  return {
    key: Object.fromEntries(keys.map((name) => [name, values[name]])),
    state: operator.peek?.(state.tableOf(key), key, batch, row),
  };
}
