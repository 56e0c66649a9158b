import pg from "pg";
import { escapedUnit } from "../../data/inert.ts";

export const identifier: (name: string) => string = pg.escapeIdentifier;
export const literal: (text: string) => string = pg.escapeLiteral;

/** A block of PL/pgSQL. It is a quoted string, since a name inside it could hold any dollar tag. */
export function block(body: string): string {
  return `DO ${literal(body)}`;
}

/** Text that a database of any encoding can store, and that JSON reads back as it was. */
export function asciiOnly(text: string): string {
  return text.replace(/[\0\u0080-\uffff]/g, escapedUnit);
}
