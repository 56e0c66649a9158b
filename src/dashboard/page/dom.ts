// Text enters the page only through these, as text nodes. The page's policy forbids all parsing of markup.

type Child = Node | string | false | undefined;

const present = (children: readonly Child[]) => children.filter((child) => child !== false && child !== undefined);

export function byId<Found extends HTMLElement = HTMLElement>(id: string): Found {
  return document.getElementById(id) as Found;
}

export function make<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, className = "", ...children: Child[]) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...present(children));
  return element;
}

export function button(label: string, onclick: (pressed: HTMLButtonElement) => void): HTMLButtonElement {
  const element = make("button", "small", label);
  element.type = "button";
  element.onclick = () => onclick(element);
  return element;
}

export function shape(tag: string, attributes: Readonly<Record<string, string | number>>, ...children: Child[]) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...present(children));
  return element;
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...present(children));
}

const drawn = new WeakMap<Element, string>();

/** Draws only when the facts have changed, so that focus, selected text and a click under way all survive. */
export function redraw(element: Element, facts: unknown, draw: () => Child[]): void {
  const text = JSON.stringify(facts);
  if (drawn.get(element) === text) return;
  drawn.set(element, text);
  fill(element, ...draw());
}
