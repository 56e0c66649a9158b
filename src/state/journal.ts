import { Records } from "./records.ts";
import type { Table } from "./table.ts";

/** Notes a table's entries before they change, so that a row which fails halfway leaves no trace. */
export class Journal {
  readonly #records = new Records();
  #starts: number[] = [];
  #table: Table | undefined;
  readonly #note = (view: DataView, entry: number) => {
    this.#starts.push(this.#records.length);
    this.#records.add(view, entry);
  };

  begin(table: Table): void {
    this.#table = table;
    table.watch(this.#note);
  }

  commit(): void {
    this.#table?.watch(undefined);
    this.#records.length = 0;
    if (this.#starts.length > 0) this.#starts = [];
  }

  rollBack(): void {
    this.#table?.watch(undefined);
    for (const start of this.#starts.reverse()) this.#table?.apply(this.#records.view, start);
    this.commit();
  }
}
