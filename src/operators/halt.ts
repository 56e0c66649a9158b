/** How a loop over rows learns that another thread wants it to hand back its cursor. Only an observed run has one. */
export class Halt {
  /** Shared between threads, and raised if not 0. A plain read will do, since one that is late costs only a row. */
  readonly flag: Int32Array;
  /** The rows between two looks at the flag. */
  readonly every: number;

  constructor(flag: Int32Array, every: number) {
    this.flag = flag;
    this.every = every;
  }

  /** Whether to stop before the next row, with `done` taken in this call. Each call takes one at least. */
  due(done: number): boolean {
    return (this.every === 1 || done % this.every === 0) && this.flag[0] !== 0 && done > 0;
  }

  /** As `due`, but only for the debugger. It is for work that is dear to interrupt. */
  wanted(done: number): boolean {
    return this.due(done) && this.flag[0] > 0;
  }
}
