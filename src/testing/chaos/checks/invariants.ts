import { messageOf } from "../../../data/errors.ts";
import type { Snapshot } from "../connectors/kinds.ts";
import type { Invariant } from "../options.ts";

async function givesTrue(sql: string, snapshot: Snapshot): Promise<boolean> {
  const rows = await snapshot.query(sql);
  return rows.length === 1 && Object.values(rows[0])[0] === true;
}

export async function checkInvariants(
  invariants: Readonly<Record<string, Invariant>>,
  snapshot: Snapshot,
): Promise<string[]> {
  const problems: string[] = [];
  for (const [name, invariant] of Object.entries(invariants)) {
    try {
      const holds = await (typeof invariant === "string"
        ? givesTrue(invariant, snapshot)
        : invariant({ query: snapshot.query }));
      if (holds === false) problems.push(`"${name}" does not hold.`);
    } catch (error) {
      problems.push(`"${name}" does not hold: ${messageOf(error)}`);
    }
  }
  return problems;
}
