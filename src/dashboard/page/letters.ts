import { ask } from "./api.ts";
import { button, byId, fill, make, redraw } from "./dom.ts";
import { counted, messageOf, whole } from "./words.ts";

/** Others can replay or discard letters too, so the list is read this often, in milliseconds, with no new ones. */
const LOOK_EVERY = 15_000;
/** The server keeps its answer for a moment, so a change is looked for a few times. */
const LOOKS_AFTER_CHANGE = 3;

let seen: number | undefined;
let looks = 0;
let lookedAt = 0;
let failed = false;
/** By reason. A row outlives changes of its count, so that it stays open. */
const rows = new Map<string, { element: HTMLElement; count: HTMLElement }>();

async function replay(pressed: HTMLButtonElement, reason?: string): Promise<void> {
  pressed.disabled = true;
  fill(byId("replayed"), "Replaying…");
  fill(byId("replayed"), await ask("replay", { reason }).catch(messageOf));
  pressed.disabled = false;
  await look();
}

function rowOf(reason: string) {
  const count = make("span", "pill bad");
  const examples = make("div");
  const details = make("details", "", make("summary", "", reason), examples);
  details.ontoggle = async () => {
    if (!details.open) return;
    const shown = await ask("examples", { reason }).then(
      (letters) =>
        letters.flatMap(({ origin, step, payload }) => [
          make("h3", "", `${origin}, refused by ${step}`),
          make("pre", "", payload),
        ]),
      (error) => [make("p", "fault", messageOf(error))],
    );
    fill(examples, ...shown);
  };
  const again = button("Replay", (pressed) => replay(pressed, reason));
  return { element: make("div", "item", count, details, again), count };
}

async function look(): Promise<void> {
  lookedAt = Date.now();
  try {
    const { count, reasons } = await ask("letters", {});
    const others = reasons.reduce((left, group) => left - group.count, count);
    for (const reason of rows.keys()) if (!reasons.some((group) => group.reason === reason)) rows.delete(reason);
    const elements = reasons.map((group) => {
      const row = rows.get(group.reason) ?? rowOf(group.reason);
      rows.set(group.reason, row);
      fill(row.count, whole(group.count));
      return row.element;
    });
    fill(byId("letter-count"), count > 0 && `${whole(count)} stored`);
    byId("replay-all").hidden = count === 0;
    redraw(byId("letters"), [reasons.map(({ reason }) => reason), others], () => [
      ...elements,
      others > 0 && make("p", "quiet", `And ${counted(others, "letter")} with rarer reasons.`),
      count === 0 && make("p", "quiet", "No record has been refused."),
    ]);
    failed = false;
  } catch (error) {
    failed = true;
    redraw(byId("letters"), messageOf(error), () => [make("p", "fault", messageOf(error))]);
  }
}

/** `made` counts this run's dead letters. */
export async function refreshLetters(made: number): Promise<void> {
  if (made !== seen) looks = LOOKS_AFTER_CHANGE;
  seen = made;
  if (looks-- > 0 || failed || Date.now() - lookedAt > LOOK_EVERY) await look();
}

byId("replay-all").onclick = () => replay(byId("replay-all"));
