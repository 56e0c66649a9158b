import { isDeepStrictEqual } from "node:util";
import { fieldsOf, type Type, t } from "../../../data/t.ts";
import { fromIso } from "../../../data/time.ts";
import type { DataType } from "../../../data/types.ts";
import { demand, demandSame, show } from "../rules.ts";
import type { Row } from "./copy.ts";
import type { SinkRule } from "./trial.ts";

interface Sample {
  readonly type: Type;
  /** These must be stored. */
  readonly usual: readonly unknown[];
  /** These may be refused, but not changed. */
  readonly edge?: readonly unknown[];
}

const INSTANTS = {
  usual: [0n, -1n, fromIso("2024-02-29T23:59:59.999999Z")],
  edge: [fromIso("0001-01-01T00:00:00Z"), fromIso("9999-12-31T23:59:59.999999Z")],
};

/** Each has a column `a_<kind>`. The JSON samples have sorted keys and no space within a string. */
const SAMPLES: Partial<Record<DataType["kind"], Sample>> = {
  bool: { type: t.bool(), usual: [true, false] },
  int32: { type: t.int32(), usual: [0, 2 ** 31 - 1, -(2 ** 31)] },
  int64: { type: t.int64(), usual: [0n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)] },
  float32: { type: t.float32(), usual: [1.5, Math.fround(0.1)], edge: [Math.fround(3.4e38), NaN, -Infinity] },
  float64: { type: t.float64(), usual: [0.1 + 0.2, -1e21], edge: [Number.MAX_VALUE, 5e-324, NaN, Infinity] },
  decimal: {
    type: t.decimal(),
    usual: ["0", "12.50", "-0.001", "9007199254740993.25"],
    edge: [`${"9".repeat(50)}.5`, `0.${"0".repeat(44)}1`],
  },
  string: {
    type: t.string(),
    usual: ["", " a ", "null", `'"\\,;\t\r\n%s $1 --`, "é 漢 😀 \u2028", "x".repeat(70_000)],
    edge: ["a\0b", "\ufeffa"],
  },
  bytes: { type: t.bytes(), usual: [new Uint8Array(0), Uint8Array.from({ length: 256 }, (_, i) => i)] },
  date: { type: t.date(), usual: ["1970-01-01", "1969-12-31", "2024-02-29"], edge: ["0001-01-01", "9999-12-31"] },
  time: { type: t.time(), usual: [0n, 86_399_999_999n], edge: [86_400_000_000n] },
  timestamp: { type: t.timestamp(), ...INSTANTS },
  localTimestamp: { type: t.localTimestamp(), ...INSTANTS },
  json: { type: t.json(), usual: ['{"a":[1,null,"é"],\n"b":9007199254740993}', "[]", "0.1", '"text"'] },
  list: { type: t.list(t.int64().nullable()), usual: [[], [1n, null, 2n ** 63n - 1n]] },
  record: {
    type: t.record({ name: t.string(), tags: t.list(t.string()), size: t.int64().nullable() }),
    usual: [
      { name: "a", tags: ["", 'b"'], size: 2n ** 53n + 1n },
      { name: "", tags: [], size: null },
    ],
  },
};

const columnOf = (kind: string) => `a_${kind.toLowerCase()}`;

/** Leaves out what a store may spell in its own way: a decimal's last zeros, space in JSON, and the kind of a gap. */
function canonical(type: DataType, value: unknown): unknown {
  if (value === null || value === undefined) return null;
  if (value instanceof Uint8Array) return Buffer.from(value).toString("hex");
  if (type.kind === "decimal" && typeof value === "string")
    return value.replace(/(\.\d*?)0*$/, "$1").replace(/\.$/, "");
  if (type.kind === "json" && typeof value === "string") return value.replace(/\s/g, "");
  if (type.kind !== "record") return value;
  return Object.fromEntries(
    type.fields.map((field) => [field.name, canonical(field.type, (value as Row)[field.name])]),
  );
}

export const TYPES: SinkRule = {
  name: "types",
  says: "Every value of every column type reads back as it was written. Only an extreme one may be refused instead.",
  roles: ["lead", "follower", "idempotent"],
  setting({ without = [] }) {
    const taken = Object.entries(SAMPLES).filter(([kind]) => !without.includes(kind as DataType["kind"]));
    const columns = taken.map(([kind, { type }]) => [columnOf(kind), type.nullable().optional()]);
    return { schema: fieldsOf({ id: t.int32(), ...Object.fromEntries(columns) }) };
  },
  async check(trial) {
    const fields = trial.schema.slice(1);
    const rowsOf = (which: "usual" | "edge") =>
      fields.flatMap(({ name, type }) => (SAMPLES[type.kind]?.[which] ?? []).map((value): Row => ({ [name]: value })));
    const nulls = Object.fromEntries(fields.map(({ name }) => [name, null]));
    const usual: Row[] = [{}, nulls, ...rowsOf("usual")].map((row, id) => ({ id, ...row }));
    const edge: Row[] = rowsOf("edge").map((row, i) => ({ id: usual.length + i, ...row }));
    const copy = await trial.start();
    trial.at("After a commit with one value in each row");
    const { refused } = await copy.apply(trial.load(undefined, [usual, edge]));
    const wronged = refused.find((row) => usual.includes(row));
    demand(!wronged, `It refused ${show(wronged)}.`);
    const kept = [...usual, ...edge].filter((row) => !refused.includes(row));
    const found = await trial.read();
    const idOf = ({ id }: Row) => `the row of id ${id}`;
    demandSame("The rows read back", found.map(idOf), kept.map(idOf));
    const changed = found.flatMap((row) => {
      const written = kept.find((each) => idOf(each) === idOf(row)) as Row;
      return fields
        .filter(({ name, type }) => !isDeepStrictEqual(canonical(type, row[name]), canonical(type, written[name])))
        .map(({ name, type }) => `The ${type.kind} ${show(written[name])} came back as ${show(row[name])}.`);
    });
    demand(changed.length === 0, changed.slice(0, 8).join(" "));
  },
};
