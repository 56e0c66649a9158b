import type { Batch } from "../data/batch.ts";
import { rowsWhere } from "../data/patch.ts";
import { takeRows } from "../data/select.ts";
import type { Schema } from "../data/types.ts";
import { timeAt, timeColumn } from "../operators/keyed.ts";
import type { Operator } from "../operators/operator.ts";
import { indexOf, misuse } from "../plan/fields.ts";
import { leadingTo, type Plan, type PlanNode } from "../plan/plan.ts";
import type { Rewound } from "../sinks/ledger.ts";
import type { Step } from "./step.ts";

// What a worker does for rewinds: it tells the time at barriers, and keeps reread records from the rows that stayed.

/** For a batch, each row's time in a field, or `-Infinity` if it has none. */
function timesIn(schema: Schema, field: string, batch: Batch): (row: number) => number {
  if (!schema.some(({ name, type }) => name === field && type.kind === "timestamp"))
    throw misuse(`The pipeline was rewound by its timestamp field ${field}, which must stay until it has caught up.`);
  const times = timeColumn(schema, field)(batch);
  const { gaps } = batch.columns[indexOf(schema, field)];
  return (row) => (gaps?.[row] ? -Infinity : timeAt(times, row));
}

/** An `eventTime` operator that reports its clock at each barrier. */
export function clocked(operator: Operator, step: Step, id: string, field: string): Operator {
  let replayed = -Infinity;
  return {
    ...operator,
    push(batch, cursor) {
      if (step.turn.replay) {
        const timeOf = timesIn(step.input, field, batch);
        for (let row = cursor; row < batch.length; row++) replayed = Math.max(replayed, timeOf(row));
      }
      return operator.push(batch, cursor);
    },
    advance(watermark) {
      const { heard } = step.turn;
      if (heard && Object.hasOwn(heard, id)) operator.hear?.(heard[id]);
      const pause = operator.advance?.(watermark);
      const clock = !pause && step.turn.barrier !== undefined && operator.clock?.();
      if (!clock) return pause;
      // A time beyond the newest was refused.
      step.report.clocks.push({ step: id, ...clock, replayed: Math.min(replayed, clock.newest) });
      replayed = -Infinity;
      return undefined;
    },
  };
}

export function floorOf({ id }: PlanNode, rewound: Rewound | undefined): number | undefined {
  return rewound && Object.hasOwn(rewound.gates, id) ? (rewound.from as number) : undefined;
}

/** A node's operator, given only those rows of reread records that the rewind has deleted. */
export function rereading(
  operator: Operator,
  step: Step,
  plan: Plan,
  index: number,
  rewound: Rewound | undefined,
): Operator {
  if (!rewound) return operator;
  const node = plan.nodes[index];
  const from = floorOf(node, rewound);
  if (from === undefined && leadingTo(plan, rewound.rebuilt).has(index)) return operator;
  const sifted = (batch: Batch, origins: Uint32Array, reread: number) => {
    const timeOf = from === undefined ? undefined : timesIn(step.input, rewound.gates[node.id], batch);
    const rows = rowsWhere(
      batch.length,
      (row) => origins[row] >= reread || (!!timeOf && timeOf(row) >= (from as number)),
    );
    return rows.length === batch.length ? batch : takeRows(batch, rows);
  };
  /** The batch in hand, while the operator pauses. */
  let rest: Batch | undefined;
  return {
    push(batch, cursor) {
      const { reread } = step.turn;
      const rows = rest ?? (reread && batch.origins ? sifted(batch, batch.origins, reread) : batch);
      const pause = rows.length > 0 ? operator.push(rows, cursor) : undefined;
      rest = pause && rows;
      return pause;
    },
    advance: (watermark) => operator.advance?.(watermark),
    watermark: operator.watermark?.bind(operator),
  };
}
