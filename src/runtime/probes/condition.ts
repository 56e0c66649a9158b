import type { Batch, Column } from "../../data/batch.ts";
import { OnceflowError } from "../../data/errors.ts";
import { fromIso } from "../../data/time.ts";
import type { Field, Schema } from "../../data/types.ts";
import { valueReader } from "../../data/values.ts";
import { listed, namesOf, typeText } from "../../plan/fields.ts";

const ORDERS = {
  "=": (order: number) => order === 0,
  "!=": (order: number) => order !== 0,
  "<": (order: number) => order < 0,
  "<=": (order: number) => order <= 0,
  ">": (order: number) => order > 0,
  ">=": (order: number) => order >= 0,
};

const COMPARISONS = ["=", "!=", "<", "<=", ">", ">=", "contains", "is null", "is not null"] as const;

/** A test of one field. It is data, and nothing in it is ever run. As in SQL, a null meets only `is null`. */
export interface Condition {
  /** A field's name, or a path such as `customer.id`. */
  readonly field: string;
  readonly comparison: (typeof COMPARISONS)[number];
  /** Read as the field's type, so text will do for any: `"42"`, `"true"`, `"2024-05-01T10:00:00Z"`. */
  readonly value?: string | number | bigint | boolean;
}

export function badBreakpoint(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_BREAKPOINT", message);
}

/** The places of a field and of the records around it, outermost first. A name with a dot in it goes before a path. */
function find(schema: Schema, name: string): { path: number[]; field: Field } | undefined {
  const exact = schema.findIndex((field) => field.name === name);
  if (exact >= 0) return { path: [exact], field: schema[exact] };
  for (const [index, { name: outer, type }] of schema.entries()) {
    const inner =
      type.kind === "record" && name.startsWith(`${outer}.`) && find(type.fields, name.slice(outer.length + 1));
    if (inner) return { ...inner, path: [index, ...inner.path] };
  }
}

const DECIMAL = /^([+-]?\d+)(?:\.(\d+))?$/;

function compareDecimals(a: string, b: string): number {
  const [left, right] = [DECIMAL.exec(a), DECIMAL.exec(b)];
  if (!left || !right) return Number(a) - Number(b);
  const scale = Math.max(left[2]?.length ?? 0, right[2]?.length ?? 0);
  const scaled = ([, whole, fraction = ""]: RegExpExecArray) => BigInt(whole + fraction.padEnd(scale, "0"));
  return Number(scaled(left) - scaled(right));
}

type Scalar = string | number | bigint | boolean;

/** The value as user functions see such a field's, or undefined if it cannot be one. */
function typed({ type: { kind } }: Field, text: string): Scalar | undefined {
  const time = (iso: string) => {
    try {
      return fromIso(iso);
    } catch {
      return undefined;
    }
  };
  if (/^-?\d+$/.test(text) && /^(int|time|local)/.test(kind)) return BigInt(text);
  const number = text.trim() === "" || Number.isNaN(Number(text)) ? undefined : Number(text);
  switch (kind) {
    case "bool":
      return text === "true" ? true : text === "false" ? false : undefined;
    case "int32":
    case "int64":
    case "float64":
      return number;
    case "float32":
      return number && Math.fround(number);
    case "decimal":
      return DECIMAL.test(text) ? text : undefined;
    case "date":
      return time(`${text}T00:00:00Z`) === undefined ? undefined : text;
    case "time":
      return time(`1970-01-01T${text}Z`);
    case "timestamp":
      return time(text);
    case "localTimestamp":
      return time(`${text}Z`);
    default:
      return text;
  }
}

function testOf(field: Field, { field: name, comparison, value }: Condition): (value: unknown) => boolean {
  if (!COMPARISONS.includes(comparison))
    throw badBreakpoint(`${JSON.stringify(comparison)} is no comparison. Use one of: ${COMPARISONS.join(", ")}.`);
  if (comparison === "is null") return (seen) => seen == null;
  if (comparison === "is not null") return (seen) => seen != null;
  const { kind } = field.type;
  const what = `${JSON.stringify(name)} is ${typeText(field.type)}`;
  if (!["string", "number", "bigint", "boolean"].includes(typeof value))
    throw badBreakpoint(`The comparison ${comparison} needs a value.`);
  if (kind === "list" || kind === "record")
    throw badBreakpoint(`${what}, which only "is null" and "is not null" test.`);
  const plain = (seen: unknown) => (seen instanceof Uint8Array ? Buffer.from(seen).toString() : (seen as Scalar));
  if (comparison === "contains") {
    if (!["string", "json", "bytes"].includes(kind)) throw badBreakpoint(`${what}, and "contains" is for text.`);
    return (seen) => seen != null && (plain(seen) as string).includes(String(value));
  }
  const wanted = typed(field, String(value));
  if (wanted === undefined) throw badBreakpoint(`${what}, and ${JSON.stringify(String(value))} is no such value.`);
  const order = (seen: Scalar) => {
    if (kind === "decimal") return compareDecimals(seen as string, wanted as string);
    return seen < wanted ? -1 : seen > wanted ? 1 : Number.isNaN(seen) ? Number.NaN : 0;
  };
  return (seen) => seen != null && ORDERS[comparison](order(plain(seen)));
}

interface RowTest {
  /** The place in the schema of the field that it reads. */
  readonly field: number;
  /** `column` is where that field is in the batch. */
  holds(batch: Batch, column: number, row: number): boolean;
}

/** Throws a usage error if the condition does not suit these fields. */
export function rowTest(schema: Schema, condition: Condition): RowTest {
  const found = find(schema, String(condition.field));
  if (!found) {
    const which = `The step's rows have no field ${JSON.stringify(condition.field)}`;
    throw badBreakpoint(`${which}. They have ${listed(namesOf(schema))}: fields that no step uses are left out.`);
  }
  const [field, ...inner] = found.path;
  const read = valueReader(found.field);
  const test = testOf(found.field, condition);
  return {
    field,
    holds(batch, at, row) {
      let column = batch.columns[at];
      for (const child of inner) {
        if (column.gaps?.[row]) return test(undefined);
        column = (column.children as Column[])[child];
      }
      return test(read(column, row));
    },
  };
}
