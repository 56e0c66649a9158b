import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Plan } from "../plan/plan.ts";
import { authorsOf } from "../spool/spool.ts";
import { Digester } from "./digest.ts";
import { Introspection } from "./introspection.ts";

/**
 * What a step can see may be a secret, which a plain hash would let anyone guess at. So fingerprints are made with a
 * key, which is kept in a file of its own and never shown. With a new key, every step only counts as edited.
 */
export function fingerprintKey(folder: string): string {
  const path = join(folder, "key");
  const stored = existsSync(path) ? readFileSync(path, "utf8") : "";
  const key = randomUUID();
  if (stored.length === key.length) return stored;
  writeFileSync(path, key, { mode: 0o600, flush: true });
  return key;
}

/**
 * For each source and step of a plan made with `UNCUT`, a hash of all that its output depends on but the input itself:
 * its code, the values that the code can see, its options, and the same of the steps before it. Take it before the
 * steps run, since they may change those values.
 */
export function stepFingerprints(plan: Plan, key: string): Map<string, string> {
  const introspection = new Introspection();
  try {
    const digester = new Digester(introspection, key);
    const fingerprints = new Map<string, string>();
    for (const node of plan.nodes) {
      if (node.kind === "sink") continue;
      const declared = plan.declared?.find(({ id }) => id === node.id);
      const own = node.kind === "source" ? node.source : declared?.kind === "step" && declared.step;
      const edges = node.kind === "source" ? [] : node.inputs;
      const inputs = edges.map((edge) => [fingerprints.get(plan.nodes[edge.node].id), edge.output]);
      // As text, since it must not matter which of the fields are one object.
      const place = JSON.stringify([node.id, node.outputs, inputs, authorsOf(plan, [node.id])]);
      fingerprints.set(node.id, digester.digest([own, place], node.kind === "source"));
    }
    return fingerprints;
  } finally {
    introspection.close();
  }
}
