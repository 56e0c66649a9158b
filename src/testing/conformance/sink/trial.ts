import { randomUUID } from "node:crypto";
import { allOptional, CHANGE } from "../../../data/change.ts";
import { readJson } from "../../../data/formats/json/read.ts";
import { fieldsOf, t } from "../../../data/t.ts";
import type { Schema } from "../../../data/types.ts";
import { type Course, demand, demandSame, persist, type Rule, show } from "../rules.ts";
import { Copy, type Identity, type Load, type Row } from "./copy.ts";
import type { ReadRow, SinkPlace, SinkRole, SinkSetting, SinkSuiteOptions } from "./options.ts";

export const NOTES = fieldsOf({ id: t.int32(), note: t.string() });
export const KEYED: SinkSetting = { schema: [...allOptional(NOTES), CHANGE], key: ["id"] };

export interface SinkRule extends Rule<Trial> {
  readonly roles: readonly SinkRole[];
  /** The option that must be set for it to apply. */
  readonly needs?: "changes" | "refuses";
  /** Default: rows of `NOTES`. */
  setting?(options: SinkSuiteOptions): SinkSetting;
}

/** One rule's try on one place. */
export class Trial {
  readonly course: Course;
  readonly role: SinkRole;
  readonly schema: Schema;
  readonly #place: SinkPlace;
  /** A name of its own, since a sink may keep a pipeline's marks outside the place. */
  readonly #identity: Identity = { pipeline: `conformance-${randomUUID()}`, shard: 0 };
  #ids = 0;
  #clock = Date.now();

  private constructor(course: Course, role: SinkRole, schema: Schema, place: SinkPlace) {
    this.course = course;
    this.role = role;
    this.schema = schema;
    this.#place = place;
  }

  static async create(course: Course, role: SinkRole, options: SinkSuiteOptions, setting: SinkSetting) {
    const place = await options.create(setting);
    course.defer(() => place.close?.());
    return new Trial(course, role, setting.schema, place);
  }

  at(doing: string): void {
    this.course.doing = doing;
  }

  /** The child of `parent`, with new rows unless they are given. */
  load(parent?: Load, writes: Load["writes"] = [this.rows(3), this.rows(2)]): Load {
    const checkpoint = { id: randomUUID(), parent: parent?.checkpoint.id, epoch: (parent?.checkpoint.epoch ?? 0) + 1 };
    this.#clock += 1000;
    return { checkpoint, decidedAt: this.#clock, writes };
  }

  rows(count: number): Row[] {
    return Array.from({ length: count }, () => ({ id: ++this.#ids, note: `row ${this.#ids}` }));
  }

  /** A session that has not been opened. */
  connect(identity: Partial<Identity> = {}): Promise<Copy> {
    return persist(this.course, () => this.#copy().connect({ ...this.#identity, ...identity }));
  }

  /** Starts a copy and does the work. After a passing error it does both again. */
  recover(work: (copy: Copy) => Promise<unknown>, identity: Partial<Identity> = {}): Promise<Copy> {
    return persist(this.course, async () => {
      const copy = this.#copy();
      try {
        await copy.connect({ ...this.#identity, ...identity });
        await work(await copy.open());
        return copy;
      } catch (error) {
        await copy.crash();
        throw error;
      }
    });
  }

  /** Starts a copy, which commits `load` unless the sink holds it. */
  start(load?: Load, identity?: Partial<Identity>): Promise<Copy> {
    return this.recover(async (copy) => load && copy.held.id !== load.checkpoint.id && copy.apply(load), identity);
  }

  async read(): Promise<Row[]> {
    const rows = await this.#place.read();
    demand(Array.isArray(rows), `The place's read gave ${show(rows)}, which is no array.`);
    const schema = this.schema.filter((field) => field !== CHANGE).map(lenient);
    return rows.map((row: ReadRow) => (typeof row === "string" ? readJson(schema, row) : row));
  }

  async expectRows(expected: readonly Row[]): Promise<void> {
    const text = ({ id, note }: Row) => show({ id: Number(id), note });
    demandSame("The rows read back", (await this.read()).map(text), expected.map(text));
  }

  /** The place must hold the rows of these checkpoints, each once, and no others. */
  expect(...loads: Load[]): Promise<void> {
    return this.expectRows(loads.flatMap(({ writes }) => writes.flat()));
  }

  #copy(): Copy {
    return new Copy(this.course, this.#place.target(), this.schema, this.role);
  }
}

/** Most stores keep one kind of gap, so an absent value may read back as null, and null as absent. */
function lenient(field: Schema[number]): Schema[number] {
  const { type } = field;
  const inner = type.kind === "record" ? { ...type, fields: type.fields.map(lenient) } : type;
  return { ...field, type: inner, nullable: true, optional: true };
}
