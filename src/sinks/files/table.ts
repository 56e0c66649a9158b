import { stat } from "node:fs/promises";
import { join } from "node:path";
import type { Schema } from "../../data/types.ts";
import type { TableDescription } from "../tables.ts";
import { OWN_FOLDER } from "./desk.ts";
import { inFolder, readJson, unlessMissing } from "./disk.ts";
import { badTable, type FormatName } from "./options.ts";

/** What the files of a table are like. It is published with the first files that differ from it. */
export interface TableNote {
  readonly format: FormatName;
  /** The keys of its partition folders. */
  readonly levels: readonly string[];
  readonly schema: Schema;
}

/** From the root. */
export const notePath = (table: string) => `${OWN_FOLDER}/tables/${table}.note`;

export async function tableExists(root: string, table: string): Promise<boolean> {
  const found = await unlessMissing(stat(join(root, table)));
  if (found && !found.isDirectory()) throw badTable(table, `${join(root, table)} is a file, and must be a folder`);
  return found !== undefined;
}

/** A table whose folder was removed starts afresh. */
export async function readNote(root: string, table: string): Promise<TableNote | undefined> {
  return (await tableExists(root, table)) ? readJson<TableNote>(join(root, notePath(table))) : undefined;
}

/** Lets a load go on with the fields and types that the files so far have. */
export async function describeTable(root: string, table: string): Promise<TableDescription | undefined> {
  const note = await inFolder(root, () => readNote(root, table));
  const schema = note?.schema.map((field) => ({ ...field, nullable: true, optional: true }));
  return schema && { schema, owned: true, key: [] };
}
