import { OnceflowError } from "../../data/errors.ts";
import type { Dice } from "../dice.ts";
import { FAULTS, type FaultKind, type faultsNamed } from "./faults/table.ts";
import type { ChaosOptions } from "./options.ts";
import type { ChaosReport } from "./report/report.ts";
import type { Scene } from "./scene.ts";

/** Parts the faults that were asked for into those that apply to this run, and the others. */
export async function sift(asked: ReturnType<typeof faultsNamed>, scene: Scene) {
  const leftOut: ChaosReport["leftOut"][number][] = [];
  for (const kind of new Set(asked.map(({ kind }) => kind))) {
    const reason = await FAULTS[kind].unfit?.(scene);
    if (reason === undefined) continue;
    leftOut.push({ kind, reason });
    if (asked.some((fault) => fault.kind === kind && fault.required)) {
      throw new OnceflowError("usage", "CHAOS_FAULT_UNFIT", `The fault ${kind} does not apply here: ${reason}.`);
    }
  }
  const kinds = asked.map(({ kind }) => kind).filter((kind) => !leftOut.some((left) => left.kind === kind));
  if (kinds.length > 0) return { kinds, leftOut };
  throw new OnceflowError("usage", "CHAOS_FAULT_UNFIT", `None of these faults applies here: ${leftOut[0].reason}.`);
}

/** Each entry once in a seeded order or, with a count or a duration, draws by weight. */
export function* schedule(
  kinds: readonly FaultKind[],
  { count, duration }: ChaosOptions,
  dice: Dice,
): Iterable<FaultKind> {
  if (count === undefined && duration === undefined) {
    for (const left = [...kinds]; left.length > 0; ) yield* left.splice(dice.below(left.length), 1);
    return;
  }
  const total = kinds.reduce((sum, kind) => sum + FAULTS[kind].weight, 0);
  const end = performance.now() + (duration ?? Infinity);
  for (let drawn = 0; drawn < (count ?? Infinity) && (drawn === 0 || performance.now() < end); drawn++) {
    let lot = dice.random() * total;
    yield kinds.find((kind) => {
      lot -= FAULTS[kind].weight;
      return lot < 0;
    }) ?? kinds[0];
  }
}
