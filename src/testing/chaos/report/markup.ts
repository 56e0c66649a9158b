/** HTML that is ready to be shown. */
export interface Markup {
  readonly html: string;
}

type Part = Markup | string | number | readonly Part[];

function render(part: Part): string {
  if (typeof part !== "object") return String(part).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
  return "html" in part ? part.html : part.map(render).join("");
}

/** A template in which all that is not markup already stays text. */
export function markup(strings: TemplateStringsArray, ...parts: readonly Part[]): Markup {
  return { html: String.raw({ raw: strings }, ...parts.map(render)) };
}
