/** No more of a broken record is looked at. */
const MOST_BYTES = 64 * 1024;

/** What other languages and lenient parsers allow, as it looks once strings are emptied. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^\0.{4}/s, "it starts as records of a schema registry do. Pass --format avro, protobuf or json-schema"],
  [/(?:^|[\s,{[\]}])(?:\/[/*]|#)/, "it has a comment"],
  [/[{[,:]\s*'/, "it has single quotes, where JSON needs double ones"],
  [/[:[,]\s*[+-]?(?:NaN|Infinity|inf|nan)\b/, "it has NaN or Infinity, which must be null or in quotes"],
  [/[:[,]\s*(?:True|False|None)\b/, "it has True, False or None, which JSON spells true, false and null"],
  [/,\s*[\]}]|^\{[^{]*\},$/, "it has a trailing comma"],
  [/[{,]\s*[A-Za-z_]\w*\s*:/, "a key has no quotes"],
];

/** The likely reason why a record is not JSON, as part of a sentence. */
export function causeOf(record: Uint8Array): string | undefined {
  const text = Buffer.from(record.subarray(0, MOST_BYTES)).toString("latin1");
  const bare = text.replace(/"(?:[^"\\]|\\.)*"?/gs, '""');
  return CAUSES.find(([pattern]) => pattern.test(bare))?.[1];
}
