import type { Batch } from "../../data/batch.ts";
import type { OperatorContext } from "../../operators/operator.ts";
import { rowLoop } from "../../operators/row-loop.ts";
import type { FusedLink } from "../../plan/plan.ts";

/** Takes one row through one link, and gives what is left of it. `first` is that row as it came to the loop. */
export type LinkCall = (row: Batch, first: Batch) => Batch | undefined;

/** The links of a fused loop, each on its own, so that a row can be seen and held between them. */
export function unfused(links: readonly FusedLink[], context: OperatorContext): LinkCall[] {
  return links.map((link) => {
    let given: Batch | undefined;
    let original: Batch;
    const operator = rowLoop([link], {
      emit(batch) {
        given = batch;
      },
      // The letter must be the one that the loop would make, and that holds the loop's input.
      refuse: (_batch, _row, reason, as) => context.refuse(original, 0, reason, as),
    });
    return (row, first) => {
      given = undefined;
      original = first;
      operator.push(row, 0);
      return given;
    };
  });
}
