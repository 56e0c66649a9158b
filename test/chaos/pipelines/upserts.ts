import { json, kafka, pipeline, postgres, t } from "onceflow";

const Change = t.record({ id: t.int32(), n: t.int64(), cents: t.int32().optional(), closed: t.bool() });

/** An upsert that is applied twice leaves no trace, so a trigger counts those of `counted`. */
export const ACCOUNTS = `
  CREATE TABLE accounts (id int PRIMARY KEY, n bigint, cents int CHECK (cents <> 13), closed bool);
  CREATE TABLE counted (LIKE accounts INCLUDING ALL, changes int);
  CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.changes := coalesce(OLD.changes, 0) + 1; RETURN NEW; END';
  CREATE TRIGGER tally BEFORE INSERT OR UPDATE ON counted FOR EACH ROW EXECUTE FUNCTION tally()`;

/** The same changes go to a table in bulk, to one with a trigger one by one, and to a new one by version. */
export default pipeline("upserts", (p) => {
  const db = postgres(undefined);
  const changes = p
    .from(kafka({ brokers: undefined, topic: "accounts", format: json(Change) }))
    .derive(["closed"], { $change: t.int32() }, ({ closed }) => ({ $change: closed ? 1 : 0 }));
  changes.to(db.table("accounts", { mode: "upsert" }));
  changes.to(db.table("counted", { mode: "upsert" }));
  changes.to(db.table("newest", { mode: "upsert", key: ["id"], version: "n", softDelete: "gone" }));
});
