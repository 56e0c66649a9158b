import { counted } from "../../cli/text.ts";
import type { Dice } from "../dice.ts";
import { FAULTS, type FaultKind } from "./faults/table.ts";
import type { FaultRecord } from "./report/report.ts";
import { seconds } from "./report/text.ts";
import type { Scene } from "./scene.ts";

/** A fault can miss: the loader may have nothing pending just then, or damage may spare what matters. */
const MOST_TRIES = 10;

/** Strikes with one fault at a time, and demands recovery after each. */
export class Trial {
  readonly faults: FaultRecord[] = [];
  drawn = 0;
  readonly #scene: Scene;
  readonly #began: number;
  readonly #onFault: ((fault: FaultRecord) => void) | undefined;

  constructor(scene: Scene, began: number, onFault?: (fault: FaultRecord) => void) {
    this.#scene = scene;
    this.#began = began;
    this.#onFault = onFault;
  }

  async inflict(kind: FaultKind, dice: Dice): Promise<void> {
    this.drawn++;
    for (let tries = 0; tries < MOST_TRIES; tries++) if (await this.#try(kind, dice)) return;
    this.#scene.findings.fail("fired", `${kind} never fired during work, in ${MOST_TRIES} tries.`);
  }

  conclude(): void {
    const fired = this.faults.filter(({ fired }) => fired);
    const longest = Math.max(0, ...fired.map(({ recovery = 0 }) => recovery));
    const { findings } = this.#scene;
    findings.checked(
      "fired",
      `${counted(fired.length, "fault")} of ${counted(new Set(fired.map(({ kind }) => kind)).size, "kind")}`,
    );
    findings.checked("progress", `within ${seconds(longest)} of each strike`);
    if (!fired.some(({ kind }) => kind === "freeze")) findings.skip("fence", "no copy was frozen");
    else if (this.#scene.subject.kind === "command") findings.skip("fence", "a command is judged by its output alone");
  }

  async #try(kind: FaultKind, dice: Dice): Promise<boolean> {
    const scene = this.#scene;
    const tried = performance.now();
    let proof: string | undefined;
    let recovered: number | undefined;
    try {
      proof = await FAULTS[kind].strike(scene, dice);
      await scene.caughtUp();
      recovered = performance.now();
    } finally {
      const { at, pending } = scene.lastHit && scene.lastHit.at >= tried ? scene.lastHit : { at: tried, pending: 0 };
      const fault = {
        kind,
        at: Math.round(at - this.#began),
        fired: proof !== undefined && pending > 0,
        proof: proof ?? "",
        pending: Math.max(0, pending),
        recovery: recovered && Math.round(recovered - at),
      };
      if (!recovered && at === tried) scene.findings.fail("fired", `${kind} never fired.`);
      this.faults.push(fault);
      this.#onFault?.(fault);
    }
    return (this.faults.at(-1) as FaultRecord).fired;
  }
}
