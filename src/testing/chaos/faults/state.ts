import { cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { counted } from "../../../cli/text.ts";
import type { Dice } from "../../dice.ts";
import type { Scene } from "../scene.ts";
import { type Fault, needsLedgerElsewhere } from "./fault.ts";

function filesOf(folder: string): string[] {
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name));
  return paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()).sort();
}

/** Kills the loader, changes its state folder, and starts it again. A pipeline must then say that it rebuilt its state. */
async function tamper(scene: Scene, change: () => string): Promise<string | undefined> {
  // Between two reloads there is no state to lose.
  if (scene.subject.reloads) await scene.freeze("after-decide");
  await Promise.all([scene.loader.end(), scene.hit()]);
  const done = change();
  const heard = scene.start().since();
  if (scene.subject.kind === "command") return done;
  await scene.until("the loader to start", () => heard("started"));
  return heard("started")?.state === "rebuilt" ? `${done}; the state was rebuilt from the lead` : undefined;
}

function stateFault(weight: number, strike: Fault["strike"]): Fault {
  const unfit = (scene: Scene) =>
    filesOf(scene.state).length > 0 ? needsLedgerElsewhere(scene) : "the loader keeps no files in $STATE_DIR";
  return { weight, unfit, strike };
}

export const deleteState = stateFault(3, (scene) =>
  tamper(scene, () => {
    const files = filesOf(scene.state);
    rmSync(scene.state, { recursive: true });
    return `deleted ${counted(files.length, "file")}`;
  }),
);

export const rollBackState = stateFault(3, async (scene) => {
  const backup = join(scene.folder, "backup");
  const thaw = await scene.freeze();
  cpSync(scene.state, backup, { recursive: true });
  await thaw();
  await scene.caughtUp();
  return tamper(scene, () => {
    rmSync(scene.state, { recursive: true });
    renameSync(backup, scene.state);
    return "put back an older copy";
  });
});

const DAMAGE: Readonly<Record<string, (bytes: Buffer, dice: Dice) => Buffer>> = {
  zeroed: (bytes) => bytes.fill(0),
  truncated: (bytes, dice) => bytes.subarray(0, dice.below(bytes.length)),
  "flipped bits in"(bytes, dice) {
    for (let flips = Math.ceil(bytes.length / 1000); flips > 0; flips--)
      bytes[dice.below(bytes.length)] ^= 1 << dice.below(8);
    return bytes;
  },
};

/** Either every file is damaged, or only the one last written, which leaves more that looks sound. */
export const corruptState = stateFault(3, (scene, dice) => {
  const [how, all] = [dice.pick(Object.keys(DAMAGE)), dice.below(2) === 0];
  return tamper(scene, () => {
    const files = filesOf(scene.state).filter((path) => statSync(path).size > 0);
    const newest = Math.max(...files.map((path) => statSync(path).mtimeMs));
    const chosen = files.filter((path) => all || statSync(path).mtimeMs === newest);
    for (const path of chosen) writeFileSync(path, DAMAGE[how](readFileSync(path), dice));
    return `${how} ${counted(chosen.length, "file")}`;
  });
});
