import type { writeMetadata } from "hyparquet-writer/src/metadata.js";
import type { Field, ScalarKind } from "../../../data/types.ts";
import type { SinkInput } from "../../sink.ts";
import { badTable, type DecimalType, decimalsOf, type FileOptions } from "../options.ts";

/** The writer has its own release of the package that declares these. */
export type Footer = Parameters<typeof writeMetadata>[1];
export type SchemaElement = Footer["schema"][number];
type Stored = Omit<SchemaElement, "name">;

const TEXT: Stored = { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } };

const STORED: Readonly<Record<ScalarKind, Stored>> = {
  null: { type: "INT32", logical_type: { type: "NULL" } },
  bool: { type: "BOOLEAN" },
  int32: { type: "INT32" },
  int64: { type: "INT64" },
  float32: { type: "FLOAT" },
  float64: { type: "DOUBLE" },
  decimal: TEXT,
  string: TEXT,
  json: { type: "BYTE_ARRAY", converted_type: "JSON", logical_type: { type: "JSON" } },
  bytes: { type: "BYTE_ARRAY" },
  date: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
  time: { type: "INT64", logical_type: { type: "TIME", isAdjustedToUTC: false, unit: "MICROS" } },
  timestamp: {
    type: "INT64",
    converted_type: "TIMESTAMP_MICROS",
    logical_type: { type: "TIMESTAMP", isAdjustedToUTC: true, unit: "MICROS" },
  },
  localTimestamp: { type: "INT64", logical_type: { type: "TIMESTAMP", isAdjustedToUTC: false, unit: "MICROS" } },
};

export const DECIMAL_BYTES = 16;
/** A level takes a byte. */
const DEEPEST = 255;

/** A column of the file. */
export interface Leaf {
  readonly element: SchemaElement;
  readonly path: string[];
  /** As users know it, such as `lines[].price`. */
  readonly label: string;
  /** The highest definition and repetition levels. */
  readonly defined: number;
  readonly repeated: number;
}

export interface FileSchema {
  readonly elements: SchemaElement[];
  /** Depth first. */
  readonly leaves: readonly Leaf[];
}

/** Parquet has only null, which stands for absent too. */
export const mayLack = ({ nullable, optional, type }: Field) => nullable || optional || type.kind === "null";

function decimalOf([precision, scale]: Exclude<DecimalType, "text">): Stored {
  const type = { type: "FIXED_LEN_BYTE_ARRAY", type_length: DECIMAL_BYTES, converted_type: "DECIMAL" } as const;
  return { ...type, precision, scale, logical_type: { type: "DECIMAL", precision, scale } };
}

export function fileSchemaOf({ name: table, schema, options }: SinkInput<FileOptions>): FileSchema {
  const elements: SchemaElement[] = [{ name: "schema", num_children: schema.length }];
  const leaves: Leaf[] = [];

  function add(field: Field, decimal: DecimalType, above: Omit<Leaf, "element">): void {
    const { name, type } = field;
    const { label, repeated } = above;
    const own = { name, repetition_type: mayLack(field) ? "OPTIONAL" : "REQUIRED" } as const;
    const path = [...above.path, name];
    const defined = above.defined + Number(mayLack(field));
    if (defined > DEEPEST) throw badTable(table, `${JSON.stringify(path[0])} is nested too deeply for Parquet`);
    if (type.kind === "list") {
      elements.push({ ...own, num_children: 1, converted_type: "LIST", logical_type: { type: "LIST" } });
      elements.push({ name: "list", repetition_type: "REPEATED", num_children: 1 });
      const within = { path: [...path, "list"], label: `${label}[]`, defined: defined + 1, repeated: repeated + 1 };
      add({ ...type.item, name: "element" }, decimal, within);
    } else if (type.kind === "record") {
      if (type.fields.length === 0)
        throw badTable(table, `Parquet cannot hold ${JSON.stringify(label)}, a record with no fields`);
      elements.push({ ...own, num_children: type.fields.length });
      for (const child of type.fields)
        add(child, decimal, { path, label: `${label}.${child.name}`, defined, repeated });
    } else {
      const element = {
        ...own,
        ...(type.kind === "decimal" && decimal !== "text" ? decimalOf(decimal) : STORED[type.kind]),
      };
      elements.push(element);
      leaves.push({ element, path, label, defined, repeated });
    }
  }

  const [decimals, other] = decimalsOf(options);
  const stray = [...decimals.keys()].find((name) => !schema.some((field) => field.name === name));
  if (stray !== undefined && schema.length > 0)
    throw badTable(table, `decimals names ${JSON.stringify(stray)}, which is no field of its files`);
  for (const field of schema) {
    add(field, decimals.get(field.name) ?? other, { path: [], label: field.name, defined: 0, repeated: 0 });
  }
  return { elements, leaves };
}
