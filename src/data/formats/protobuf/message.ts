import { ABSENT, NULL } from "../../batch.ts";
import { type ColumnWriter, GAP_FAULTS } from "../../writer.ts";
import type { JsonOptions } from "../json/options.ts";
import { appendByte, appendClosing } from "../registry/append.ts";
import { compileJson, compileRow, jsonStep, type Step } from "../registry/compile.ts";
import {
  asJson,
  bind,
  gapReader,
  type Match,
  type Member,
  type RowReader,
  type RowType,
  recordReader,
  type Value,
} from "../registry/value.ts";
import type { Read, Scan } from "../registry/wire.ts";
import { Layout, type Placement } from "./layout.ts";

/** The value of a list or a message takes a link as `at`, and what it gives only tells whether it failed. */
export interface ProtoMember extends Member, Placement {
  /** What it is if it was not sent: its type's zero, no value, a fault, or the default that its schema gives. */
  readonly unset: "zero" | "null" | "required" | Value;
}

const missing: Read = (wire) => wire.fail("is missing, and its schema requires it");

/** A message gives its whole state, so a field that is not set is null where it can be, and clears a stored value. */
function unsetReader(unset: Exclude<ProtoMember["unset"], "zero">, writer: ColumnWriter, options: JsonOptions): Read {
  if (unset === "required") return missing;
  if (unset !== "null") return bind(unset, writer, options);
  if (writer.field.nullable || writer.field.optional) return gapReader(writer.field.nullable ? NULL : ABSENT);
  return (wire) => wire.fail(GAP_FAULTS[NULL]);
}

function memberStep({ value, unset }: ProtoMember, index: number, writer: ColumnWriter, options: JsonOptions): Step {
  const uses = { writer, name: writer.field.name, read: bind(value, writer, options) };
  const read = "$read(wire, place, $writer, row)";
  const code = `const place = wire.notes[at + ${2 * index}];
    $writer.gaps[row] = 0;
    if ((${unset === "zero" ? read : `place === 0 ? $unset(wire, 0, $writer, row) : ${read}`}) < 0) return wire.within($name);`;
  return { code, uses: unset === "zero" ? uses : { ...uses, unset: unsetReader(unset, writer, options) } };
}

/** A field that is not set is left out, as in Protobuf's own JSON. */
function memberJson({ name, value, unset }: ProtoMember, index: number): Step {
  const other = unset === "required" ? missing : typeof unset === "string" ? undefined : unset.json;
  const read = `${other ? "place === 0 ? $other(wire, 0, writer, row) : " : ""}$json(wire, place, writer, row)`;
  const { code, uses } = jsonStep(name, { code: read, uses: { json: value.json, other } });
  return {
    code: `const place = wire.notes[at + ${2 * index}]; if (${unset !== "null"} || place !== 0) { ${code} }`,
    uses,
  };
}

/** Nothing needs passing: `Layout` has found every field. */
export const skipNothing: Scan = (_, at) => at;

/** Its members are set after it is made, since they may refer to it. */
export class Message implements Value, RowType {
  readonly kind = "json";
  readonly skip = skipNothing;
  members: readonly ProtoMember[] = [];
  layout = new Layout([], false);
  #append: ReturnType<typeof compileJson> | undefined;

  define(members: readonly ProtoMember[], strict: boolean): void {
    this.members = members;
    this.layout = new Layout(members, strict);
  }

  readonly json: Read = (wire, link, writer, row) => {
    const frame = this.layout.open(wire, link);
    if (frame < 0) return -1;
    appendByte(writer, row, 0x7b);
    this.#append ??= compileJson(this.members.map(memberJson));
    if (this.#append(wire, frame, row, writer) < 0) return -1;
    appendClosing(writer, row, 0x7d);
    return this.layout.close(wire, frame);
  };

  readonly direct = (writer: ColumnWriter, options: JsonOptions): Read | undefined =>
    recordReader(this, writer, options) ?? asJson(this.json, writer);

  reader(match: Match, options: JsonOptions): RowReader {
    const { layout } = this;
    const steps = match.targets.flatMap((writer, i) => (writer ? memberStep(this.members[i], i, writer, options) : []));
    const read = compileRow(steps, match);
    return (wire, link, row) => {
      const frame = layout.open(wire, link);
      return frame < 0 || read(wire, frame, row) < 0 ? -1 : layout.close(wire, frame);
    };
  }
}
