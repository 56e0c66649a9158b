import { badOption, type OnceflowError } from "../../data/errors.ts";
import { MAX_PRECISION } from "../../data/scaled.ts";
import type { ValueOptions } from "../../data/types.ts";

/** The first of each is the default. */
export const COMPRESSIONS = {
  parquet: ["snappy", "zstd", "gzip", "none"],
  jsonl: ["none", "gzip", "zstd"],
} as const;

export type FormatName = keyof typeof COMPRESSIONS;
export type Compression = (typeof COMPRESSIONS)[FormatName][number];

/** The value options say how to read a partition's time that is not of a time type. */
export interface PartitionOptions extends ValueOptions {
  /**
   * One level of `name=value` folders for each: a field, as in `"country"`, or a part of a time in UTC, as in
   * `"at:month"`, `"at:date"` or `"at:hour"`. An hour's folder lies in that of its date.
   */
  readonly partitionBy?: readonly string[];
  /** Also write the fields whose values the folders' names give. Some readers refuse that. */
  readonly keepPartitionFields?: boolean;
}

export type DecimalType = readonly [precision: number, scale: number] | "text";

export interface ParquetOptions extends PartitionOptions {
  /** Default: `snappy`. `zstd` makes smaller files, more slowly. */
  readonly compression?: (typeof COMPRESSIONS.parquet)[number];
  /** How to store decimals: all of them, or those in each field. Default: `[38, 18]`. Only `"text"` holds any value. */
  readonly decimals?: DecimalType | Readonly<Record<string, DecimalType>>;
}

export interface JsonlOptions extends PartitionOptions {
  /** Default: `none`. */
  readonly compression?: (typeof COMPRESSIONS.jsonl)[number];
}

export interface FileOptions extends ParquetOptions {
  readonly format: FormatName;
}

export const compressionOf = ({ format, compression }: FileOptions): Compression =>
  compression ?? COMPRESSIONS[format][0];

/** The types that are given for single fields, and the type of all other decimals. */
export function decimalsOf({ decimals = {} }: FileOptions): [Map<string, DecimalType>, DecimalType] {
  if (typeof decimals !== "object" || Array.isArray(decimals)) return [new Map(), decimals as DecimalType];
  return [new Map(Object.entries(decimals)), [MAX_PRECISION, 18]];
}

export function badTable(name: string, fault: string): OnceflowError {
  return badOption(`Table ${JSON.stringify(name)}: ${fault}.`);
}

function isDecimalType(type: unknown): boolean {
  if (!Array.isArray(type)) return type === "text";
  const [precision, scale] = type;
  const whole = type.length === 2 && type.every(Number.isInteger);
  return whole && precision >= 1 && precision <= MAX_PRECISION && scale >= 0 && scale <= precision;
}

function faultOf(name: string, options: FileOptions): string | undefined {
  const { format, partitionBy = [] } = options;
  if (typeof name !== "string" || !/^(?!\.|_onceflow$)[^/\\=\p{Cc}]+$/iu.test(name) || Buffer.byteLength(name) > 240) {
    return 'its name is that of one folder, so it has 1 to 240 bytes, no "/", "\\" or "=", and no dot at its start';
  }
  if (!(COMPRESSIONS[format] as readonly string[]).includes(compressionOf(options))) {
    return `the compression of ${format} is one of ${COMPRESSIONS[format].join(", ")}`;
  }
  if (!Array.isArray(partitionBy) || !partitionBy.every((part) => typeof part === "string" && part !== "")) {
    return 'partitionBy must be a list, such as ["country", "at:date"]';
  }
  if (format !== "parquet" && options.decimals !== undefined) return "decimals is for Parquet: JSON keeps every digit";
  const [own, other] = decimalsOf(options);
  if (![other, ...own.values()].every(isDecimalType)) {
    return `a decimal's type is "text", or a precision from 1 to ${MAX_PRECISION} and a scale from 0 to that`;
  }
}

export function checkOptions(name: string, options: FileOptions): void {
  const fault = faultOf(name, options);
  if (fault) throw badTable(name, fault);
}
