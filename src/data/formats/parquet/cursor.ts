import { expect } from "./page.ts";

/** Steps through the values of one column in one row group, a page at a time. */
export class Cursor {
  /** Writes one of its values. */
  readonly put: (value: unknown) => void;
  readonly #pages: Iterator<{ readonly data?: ArrayLike<unknown> }>;
  #values: ArrayLike<unknown> = [];
  #at = 0;

  constructor(pages: Iterator<{ readonly data?: ArrayLike<unknown> }>, put: (value: unknown) => void) {
    this.#pages = pages;
    this.put = put;
  }

  hasMore(): boolean {
    while (this.#at === this.#values.length) {
      const { done, value } = this.#pages.next();
      if (done) return false;
      this.#values = value.data ?? [];
      this.#at = 0;
    }
    return true;
  }

  next(): unknown {
    expect(this.hasMore(), "a column has fewer values than its row group has rows");
    return this.#values[this.#at++];
  }
}
