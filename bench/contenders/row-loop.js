// Times the fused loop of pipelines/observed.js alone, with each way to look at the flag, and prints nanoseconds a row.
import { t } from "../../dist/index.js";
import { deriveStep } from "../../dist/operators/derive.js";
import { filterStep } from "../../dist/operators/filter.js";
import { Halt } from "../../dist/operators/halt.js";
import { rowLoop } from "../../dist/operators/row-loop.js";

const ROWS = 10_000;
const ROUNDS = 400;
const BATCHES = 5;

const input = [t.int32().field("qty")];
const batch = {
  length: ROWS,
  columns: [{ values: Int32Array.from({ length: ROWS }, (_, row) => 1 + ((row * 7) % 12)) }],
};
const filter = filterStep(["qty"], ({ qty }) => qty > 1, {});
const derive = deriveStep(["qty"], { boxes: t.int32() }, ({ qty }) => ({ boxes: (qty + 3) >> 2 }), {});
const links = [filter, derive].map((step) => ({ step, input, outputs: step.outputs(input) }));

// One process compiles one loop, as a worker does, so that no other loop colours what V8 learns of shared code.
const every = Number(process.argv[2]);
const halt = every > 0 ? new Halt(new Int32Array(new SharedArrayBuffer(4)), every) : undefined;
let rows = 0;
const emit = ({ length }) => {
  rows += length;
};
const loop = rowLoop(links, { halt, emit });
const times = Array.from({ length: ROUNDS }, () => {
  const began = performance.now();
  for (let i = 0; i < BATCHES; i++) loop.push(batch, 0);
  return ((performance.now() - began) * 1e6) / (BATCHES * ROWS);
});
if (rows !== ROUNDS * BATCHES * batch.columns[0].values.filter((qty) => qty > 1).length)
  throw new Error("Wrong output.");
// Whatever else the machine does only ever adds time.
console.log(times.sort((a, b) => a - b)[ROUNDS / 10]);
