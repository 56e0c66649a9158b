import type { Conflict } from "../data/errors.ts";
import type { Plan, PlanNode, SinkNode } from "../plan/plan.ts";
import type { Fingerprint } from "../sinks/ledger.ts";

const STEP = "step ";
/** A part of the fingerprint of a pipeline whose targets reload. */
export const RELOAD = "reload";
/** A part of the fingerprint of a pipeline with several shards: JSON, with their `count`. */
export const SHARDS = "shards";
const RECEIVER = "receiver";
const JOINED = "read into ";

const targetOf = ({ target }: SinkNode) => `${target.sink.kind}:${target.name}`;

/** The sources that may join a pipeline, each with the targets that it alone feeds. */
function joinedTargets({ nodes }: Plan): Map<PlanNode, SinkNode[]> {
  const joined = new Map<PlanNode, SinkNode[]>();
  const feeders: Set<PlanNode>[] = [];
  for (const node of nodes) {
    const sources = new Set(node.kind === "source" ? [node] : node.inputs.flatMap((edge) => [...feeders[edge.node]]));
    feeders.push(sources);
    if (node.kind === "source" && node.source.joins) joined.set(node, []);
    if (node.kind === "sink" && sources.size === 1) joined.get([...sources][0])?.push(node);
  }
  return joined;
}

/** By target, since steps of one name may write to several. */
function receiversOf({ nodes }: Plan): Map<string, Set<string>> {
  const receivers = new Map<string, Set<string>>();
  for (const node of nodes) {
    if (node.kind !== "sink" || node.target.receiver === undefined) continue;
    receivers.set(targetOf(node), (receivers.get(targetOf(node)) ?? new Set<string>()).add(node.target.receiver));
  }
  return receivers;
}

/** Stateless steps are left out, so they can change between runs. */
export function fingerprintOf(plan: Plan): Fingerprint {
  const joined = joinedTargets(plan);
  const covered = new Set([...joined.values()].flat());
  const receiversBy = receiversOf(plan);
  const reloads = plan.nodes.some((node) => node.kind === "sink" && node.target.reloads);
  const parts: Fingerprint = Object.fromEntries(
    plan.nodes.flatMap((node) => {
      if (node.kind === "source") {
        const targets = joined.get(node)?.map(targetOf);
        return [[`source ${node.source.id}`, targets ? JOINED + targets.sort().join(", ") : "read"]];
      }
      if (node.kind === "sink") {
        const target = targetOf(node);
        const written = covered.has(node) ? [] : [[`target ${target}`, "written"]];
        const receivers = [...(receiversBy.get(target) ?? [])].sort().join();
        return receivers ? [...written, [`${RECEIVER} ${target}`, receivers]] : written;
      }
      return node.signature === undefined ? [] : [[STEP + node.id, node.signature]];
    }),
  );
  if (plan.layout !== undefined) return { ...parts, [SHARDS]: plan.layout };
  return reloads ? { ...parts, [RELOAD]: "under way" } : parts;
}

const IF_ADDED: Record<string, string> = {
  source: "It is read from its start point.",
  step: "It starts with empty state, and knows nothing of the records loaded so far.",
  target: "It gets only the records that are not loaded yet.",
};

const IF_REMOVED: Record<string, string> = {
  source: "Its positions are forgotten, so adding it again would load its records twice.",
  step: "Its state is dropped, with any results that it has not yet emitted.",
  target: "It gets no more rows, not even those that wait for it in the outbox.",
};

const otherReceiver = (target: string): Conflict => ({
  code: "RECEIVER_CHANGED",
  what: `The URL or plugin of ${target} is not the one that has had its rows so far. If it is a second receiver, give its pipeline another --name.`,
  consequence: "It counts as the same receiver, and gets only the rows that were not sent yet.",
});

export function differences(stored: Fingerprint, planned: Fingerprint): Conflict[] {
  const code = "PIPELINE_CHANGED";
  return Object.keys({ ...stored, ...planned }).flatMap((part) => {
    const [kind] = part.split(" ");
    const [was, now] = [stored[part], planned[part]];
    if (kind === RECEIVER) return was && now && was !== now ? otherReceiver(part.slice(kind.length + 1)) : [];
    if (was === now || (was === undefined && now.startsWith(JOINED))) return [];
    if (kind === "source" && was && now) {
      return {
        code,
        what: `The ${part} was ${was}, and is now ${now}.`,
        consequence: `A new target gets only the records that are not loaded yet.`,
      };
    }
    const detail = kind === "step" ? `: ${now ?? was}` : "";
    if (was === undefined) return { code, what: `The ${part} is new${detail}.`, consequence: IF_ADDED[kind] };
    if (now === undefined) return { code, what: `The ${part} is gone${detail}.`, consequence: IF_REMOVED[kind] };
    return {
      code,
      what: `The ${part} has changed. Its state is for: ${was}. The pipeline now has: ${now}.`,
      consequence: `${IF_REMOVED.step} ${IF_ADDED.step}`,
    };
  });
}

/** The signature of each step that has state, by its id. */
export function signaturesOf(fingerprint: Fingerprint): Map<string, string> {
  const steps = Object.entries(fingerprint).filter(([part]) => part.startsWith(STEP));
  return new Map(steps.map(([part, signature]) => [part.slice(STEP.length), signature]));
}

/** The steps whose stored state does not fit the plan. */
export function outdatedSteps(stored: Fingerprint, planned: Fingerprint): string[] {
  return [...signaturesOf(stored)].flatMap(([step, signature]) => (signature === planned[STEP + step] ? [] : step));
}
