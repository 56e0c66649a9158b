import type { EdgeView, StepView } from "./view.ts";

export interface Cell {
  readonly column: number;
  readonly row: number;
}

/**
 * Puts each step one column after its last input, and in its first input's row where it can. A step keeps the cells
 * that its edges cross, so that no edge runs under another step.
 */
export function layOut(
  steps: readonly Pick<StepView, "node">[],
  edges: readonly Pick<EdgeView, "from" | "to">[],
): Cell[] {
  const cells: Cell[] = [];
  const taken = new Set<string>();
  for (const [index, { node }] of steps.entries()) {
    const inputs = edges.filter(({ to }) => to === index).map(({ from }) => cells[from]);
    const column = Math.max(-1, ...inputs.map((input) => input.column)) + 1;
    if (steps[index - 1]?.node === node) {
      cells.push({ column, row: cells[index - 1].row });
      continue;
    }
    const first = inputs.length > 0 ? inputs[0].column + 1 : 0;
    const length = column - first + steps.filter((step) => step.node === node).length;
    const needed = (row: number) => Array.from({ length }, (_, offset) => `${first + offset} ${row}`);
    let row = inputs[0]?.row ?? 0;
    while (needed(row).some((cell) => taken.has(cell))) row++;
    for (const cell of needed(row)) taken.add(cell);
    cells.push({ column, row });
  }
  return cells;
}
