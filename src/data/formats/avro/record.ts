import { ABSENT } from "../../batch.ts";
import { type ColumnWriter, GAP_FAULTS } from "../../writer.ts";
import type { JsonOptions } from "../json/options.ts";
import { appendByte, appendClosing } from "../registry/append.ts";
import { compileJson, compileRow, jsonStep, type Step } from "../registry/compile.ts";
import {
  asJson,
  bind,
  type Match,
  type Member,
  type RowReader,
  type RowType,
  recordReader,
  type Value,
} from "../registry/value.ts";
import { CUT_SHORT, descend, type Read, type Scan, type Wire } from "../registry/wire.ts";
import { isUnion, scanChoice } from "./values.ts";

type Options = JsonOptions & { readonly unavailableFault?: string };

export interface AvroMember extends Member {
  /** Encodings of its value that stand for no value. */
  readonly placeholders?: readonly Uint8Array[];
}

/** The end of the placeholder at `at`, or -1. */
function placeholderEnd(placeholders: readonly Uint8Array[], wire: Wire, at: number): number {
  for (let which = 0; which < placeholders.length; which++) {
    const placeholder = placeholders[which];
    let i = 0;
    while (i < placeholder.length && wire.bytes[at + i] === placeholder[i]) i++;
    if (i === placeholder.length && at + i <= wire.end) return at + i;
  }
  return -1;
}

function readStep({ value }: AvroMember, writer: ColumnWriter, options: JsonOptions): Step {
  if (!isUnion(value) || value.branches.length !== 2) {
    return { code: "at = $read(wire, at, $writer, row);", uses: { read: bind(value, writer, options) } };
  }
  // Nearly every union is null or one type. Unrolled, each call has one target.
  const [first, second] = value.branches.map((branch) => bind(branch, writer, options));
  const code = `const branch = wire.bytes[at];
    if (at >= wire.end) at = wire.fail($cut);
    else if (branch === 0) at = $first(wire, at + 1, $writer, row);
    else if (branch === 2) at = $second(wire, at + 1, $writer, row);
    else if ((at = $choose(wire, at, 2)) >= 0) at = (wire.low === 0 ? $first : $second)(wire, at, $writer, row);`;
  return { code, uses: { first, second, choose: scanChoice, cut: CUT_SHORT } };
}

function memberStep(member: AvroMember, writer: ColumnWriter | undefined, options: Options): Step {
  const check = "if (at < 0) return wire.within($name);";
  const { name, value, placeholders } = member;
  if (!writer) return { code: `at = $skip(wire, at); ${check}`, uses: { skip: value.skip, name } };
  const step = readStep(member, writer, options);
  const code = `$writer.gaps[row] = 0; ${step.code} ${check}`;
  const uses = { ...step.uses, writer, name: writer.field.name };
  if (!placeholders?.length) return { code, uses };
  const absent =
    writer.field.optional && options.unavailableFault === undefined
      ? `$writer.gap(row, ${ABSENT}); at = end;`
      : "wire.fail($missing); return wire.within($name);";
  return {
    code: `const end = $find($placeholders, wire, at); if (end >= 0) { ${absent} } else { ${code} }`,
    uses: { ...uses, placeholders, find: placeholderEnd, missing: options.unavailableFault ?? GAP_FAULTS[ABSENT] },
  };
}

export function rowReader(members: readonly AvroMember[], match: Match, options: Options): RowReader {
  const read = compileRow(
    members.map((member, i) => memberStep(member, match.targets[i], options)),
    match,
  );
  return (wire, at, row) => {
    if (!descend(wire)) return -1;
    const end = read(wire, at, row);
    wire.depth--;
    return end;
  };
}

/** Its members are added after it is made, since they may refer to it. */
export class AvroRecord implements Value, RowType {
  readonly kind = "json";
  readonly members: AvroMember[] = [];
  #append: ReturnType<typeof compileJson> | undefined;

  readonly skip: Scan = (wire, at) => {
    if (!descend(wire)) return -1;
    const { members } = this;
    for (let i = 0; i < members.length; i++) {
      at = members[i].value.skip(wire, at);
      if (at < 0) return wire.within(members[i].name);
    }
    wire.depth--;
    return at;
  };

  readonly json: Read = (wire, at, writer, row) => {
    if (!descend(wire)) return -1;
    this.#append ??= compileJson(
      this.members.map(({ name, value: { json } }) =>
        jsonStep(name, { code: "at = $json(wire, at, writer, row)", uses: { json } }),
      ),
    );
    appendByte(writer, row, 0x7b);
    at = this.#append(wire, at, row, writer);
    appendClosing(writer, row, 0x7d);
    wire.depth--;
    return at;
  };

  readonly direct = (writer: ColumnWriter, options: JsonOptions): Read | undefined =>
    recordReader(this, writer, options) ?? asJson(this.json, writer);

  reader(match: Match, options: JsonOptions): RowReader {
    return rowReader(this.members, match, options);
  }
}
