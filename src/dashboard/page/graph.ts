import { fill, make, redraw, shape } from "./dom.ts";
import { layOut } from "./layout.ts";
import type { RunView, StepView } from "./view.ts";
import { bytes, compact, counted, percent } from "./words.ts";

/** A step, and with `to` the edge from one of its outputs. */
export interface Selection {
  readonly step: string;
  readonly output: number;
  readonly to?: string;
}

/** In pixels. */
const HEIGHT = 76;
const ROW = 112;
const GAP = 76;
const MARGIN = 22;
const [NARROWEST, WIDEST] = [124, 200];
const NEARLY_FULL = 0.7;

function place(element: HTMLElement, box: Readonly<Record<string, number>>): HTMLElement {
  for (const [name, pixels] of Object.entries(box)) element.style.setProperty(name, `${pixels}px`);
  return element;
}

/** A bar, and a function that sets it. */
function gauge(): [HTMLElement, (share: number | undefined) => void] {
  const bar = make("span");
  const frame = make("span", "level", bar);
  const set = (share: number | undefined) => {
    frame.style.display = share === undefined ? "none" : "";
    frame.classList.toggle("full", (share ?? 0) >= NEARLY_FULL);
    bar.style.width = percent(share ?? 0);
  };
  return [frame, set];
}

/** A loop's time cannot be told apart by step, so its steps say what they let through. */
function factsOf({ steps, edges, preview }: RunView, index: number): string {
  const { node, rate, busy, stateBytes, refused, given: rows } = steps[index];
  const fused = steps.filter((step) => step.node === node).length > 1;
  const given = edges.find(({ from }) => from === index)?.rate ?? 0;
  const pace = !fused ? `${percent(busy)} busy` : rate > 0 ? `${percent(Math.min(1, given / rate))} pass` : "idle";
  const first = !preview ? pace : rows === undefined ? "not run" : counted(rows, "row");
  if (refused > 0) return `${fused ? "" : `${first} · `}${compact(refused)} refused`;
  return stateBytes ? `${first} · ${bytes(stateBytes)}` : first;
}

/** What fits on a card: no kind, which it shows anyway, and of a path its end. */
function nameOf({ id, kind }: StepView): string {
  if (id.startsWith(`${kind}(`) && id.endsWith(")")) return id.slice(kind.length + 1, -1);
  return kind === "source" || kind === "sink" ? id.replace(/^(\w+:).*[/\\](?=[^*]+$)/, "$1") : id;
}

type Update = (view: RunView, selected: Selection | undefined) => void;

/** The plan as cards and wires. It is built when the plan or the width changes, and otherwise only its figures move. */
export class Graph {
  readonly #host: HTMLElement;
  readonly #select: (selection: Selection) => void;
  #updates: Update[] = [];

  constructor(host: HTMLElement, select: (selection: Selection) => void) {
    this.#host = host;
    this.#select = select;
  }

  show(view: RunView, selected: Selection | undefined): void {
    const outline = [
      view.steps.map(({ id }) => id),
      view.edges.map(({ from, to }) => [from, to]),
      this.#host.clientWidth,
    ];
    redraw(this.#host, outline, () => [this.#build(view)]);
    for (const update of this.#updates) update(view, selected);
  }

  #build({ steps, edges }: RunView): HTMLElement {
    this.#updates = [];
    if (steps.length === 0) return make("p", "quiet", "The steps appear once this process reads.");
    const cells = layOut(steps, edges);
    const columns = Math.max(...cells.map(({ column }) => column)) + 1;
    const room = Math.floor((this.#host.clientWidth - MARGIN - (columns - 1) * GAP) / columns);
    const width = Math.max(NARROWEST, Math.min(WIDEST, room));
    const boxes = cells.map(({ column, row }) => ({
      left: MARGIN / 2 + column * (width + GAP),
      top: MARGIN + row * ROW,
    }));
    const loops = steps.flatMap(({ node }, first) => {
      const last = steps.findLastIndex((step) => step.node === node);
      if (last === first || steps[first - 1]?.node === node) return [];
      const { left, top } = boxes[first];
      const box = { left: left - 9, top: top - 10, width: boxes[last].left + width - left + 18, height: HEIGHT + 29 };
      const caption = make("span");
      this.#updates.push((view) => fill(caption, `One fused loop · ${percent(view.steps[first].busy)} busy`));
      return place(make("div", "loop", caption), box);
    });
    const wires = shape("svg", { "aria-hidden": "true" });
    const labels = edges.map(({ from, to }, index) => {
      const [x, y, endX, endY] = [boxes[from].left + width, boxes[from].top, boxes[to].left, boxes[to].top];
      // It changes rows in its first gap or, if it is not its step's first input, in its last.
      const bend = edges[index - 1]?.to === to ? endX - GAP : x;
      const [y1, y2, middle] = [y + HEIGHT / 2, endY + HEIGHT / 2, bend + GAP / 2];
      const wire = shape("path", {
        d: `M${x} ${y1}H${bend}C${middle} ${y1} ${middle} ${y2} ${bend + GAP} ${y2}H${endX}`,
      });
      wires.append(wire);
      const top = y1 === y2 ? y2 : y2 - (Math.sign(y2 - y1) * ROW) / 2;
      return place(this.#edge(index, wire), { left: middle, top });
    });
    const cards = boxes.map((box, index) => place(this.#card(steps[index], index), { ...box, width, height: HEIGHT }));
    return place(make("div", "canvas", ...loops, wires, ...cards, ...labels), {
      width: columns * (width + GAP) - GAP + MARGIN,
      height: Math.max(...boxes.map(({ top }) => top)) + HEIGHT + MARGIN,
    });
  }

  #card(built: StepView, index: number): HTMLElement {
    const { id, kind, node, stateBytes } = built;
    const [facts, tags] = [make("span", "quiet"), make("span", "tags")];
    const [level, setLevel] = gauge();
    const tint = kind === "source" || kind === "sink" ? "end" : stateBytes === undefined ? "" : "stateful";
    const card = make(
      "button",
      `step ${tint}`,
      make("span", "kind", kind.replace(/[A-Z]/g, " $&")),
      make("span", "name", nameOf(built)),
      facts,
      level,
      tags,
    );
    card.title = id;
    card.onclick = () => this.#select({ step: id, output: 0 });
    this.#updates.push((view, selected) => {
      const { steps, bottleneck, debug } = view;
      const step = steps[index];
      const slowest = bottleneck?.node === node;
      const stopped = debug.stops.some((stop) => stop.step === id);
      const marked = slowest && steps[index + 1]?.node !== node;
      fill(facts, factsOf(view, index));
      setLevel(step.unwritten);
      card.classList.toggle("bottleneck", slowest);
      card.classList.toggle("stopped", stopped);
      card.ariaPressed = String(selected?.step === id && selected.to === undefined);
      redraw(tags, [step.badges, marked, stopped], () => [
        ...step.badges.map((badge) => make("span", "pill badge", badge)),
        marked && make("span", "pill bottleneck", "bottleneck"),
        stopped && make("span", "pill paused", "stopped"),
      ]);
    });
    return card;
  }

  #edge(index: number, wire: SVGElement): HTMLElement {
    const rate = make("span");
    const [level, setLevel] = gauge();
    const label = make("button", "edge", rate, level);
    this.#updates.push(({ steps, edges, preview }, selected) => {
      const edge = edges[index];
      const own = { step: steps[edge.from].id, output: edge.output, to: steps[edge.to].id };
      const buffer = edge.fill === undefined ? "no buffer" : `buffer ${percent(edge.fill)} full`;
      fill(rate, compact(edge.rate));
      setLevel(edge.fill);
      wire.setAttribute("class", edge.rate > 0 && !preview ? "wire flowing" : "wire");
      label.title = `${own.step} → ${own.to}: ${compact(edge.rate)} rows${preview ? "" : ` a second, ${buffer}`}`;
      label.ariaPressed = String(JSON.stringify(selected) === JSON.stringify(own));
      label.onclick = () => this.#select(own);
    });
    return label;
  }
}
