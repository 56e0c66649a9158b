import { file, json, pipeline } from "onceflow";
import { runInMemory } from "onceflow/testing";
import { Order } from "./sales.js";

const mistaken = pipeline("mistaken", (p) => {
  // @ts-expect-error: the field is misspelt
  p.from(file({ path: "orders.jsonl", format: json(Order) })).keyBy("skew");
});

// @ts-expect-error: a count is no text
await runInMemory(mistaken, { input: [], workers: "two" });
