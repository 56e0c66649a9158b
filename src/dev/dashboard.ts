import { redacted } from "../cli/text.ts";
import type { StepExtension } from "../dashboard/extension.ts";
import { badRequest } from "../dashboard/guards.ts";
import type { RunView } from "../dashboard/page/view.ts";
import { act, servePage } from "../dashboard/server.ts";
import type { Address } from "../telemetry/address.ts";
import { type Listener, plain } from "../telemetry/listen.ts";
import type { Order } from "./report.ts";
import type { DevSession } from "./session.ts";

function cacheControls(session: DevSession): StepExtension {
  const find = (step: string) => session.report.steps.find(({ id }) => id === step);
  return {
    badges: (step) => [find(step)?.cache ?? []].flat(),
    actions(step) {
      const { kind, cache } = find(step) ?? {};
      const offers: [string, Order["do"], unknown][] = [
        ["Cache", "cache", kind !== "sink" && !cache],
        ["Refresh", "refresh", cache],
        ["Clear", "clear", cache],
        ["Run from here", "from", true],
      ];
      return offers.flatMap(([label, what, offered]) =>
        kind && offered ? { label, perform: () => session.run({ do: what, step }) } : [],
      );
    },
  };
}

function viewOf({ report, busy }: DevSession, controls: StepExtension): RunView {
  const { pipeline, steps, errors, warnings } = report;
  const faults = steps.flatMap(({ id, faults }) =>
    faults.map(({ reason, origin }) => `${id} refused ${origin}: ${reason}`),
  );
  const count = (step: number, output = 0) => steps[step].outputs?.[output].count;
  return {
    pipeline,
    preview: true,
    status: busy ? "running" : "watching",
    troubles: [...errors, ...warnings, ...faults].map(redacted),
    steps: steps.map(({ id, kind, inputs, refused }, node) => ({
      ...{ id, kind, node, refused, fields: [], rate: 0, busy: 0 },
      taken: inputs.reduce((sum, { step, output }) => sum + (count(step, output) ?? 0), 0),
      given: count(node),
      badges: controls.badges(id),
      actions: controls.actions(id).map(({ label }) => label),
    })),
    edges: steps.flatMap(({ inputs }, to) =>
      inputs.map(({ step: from, output }) => ({ from, to, output, rate: count(from, output) ?? 0 })),
    ),
    ...{ workers: 1, shards: [], rate: 0, lag: 0, lagUnit: "records", epoch: 0, moments: [], checkpoints: [] },
    committed: { records: 0, rows: 0, deadLetters: 0 },
    debug: { state: "ended", stops: [], breakpoints: [], steps: [] },
  };
}

/** The dashboard's page, showing the last preview. */
export function serveDev(session: DevSession, address: Address, token: string | undefined): Promise<Listener> {
  const controls = cacheControls(session);
  const absent = () => Promise.reject(badRequest("A preview has no debugger and stores no dead letters."));
  return servePage(
    { address, token, endpoints: async () => plain(404, "There is no such page.") },
    {
      run: () => viewOf(session, controls),
      rows: ({ step, output }) =>
        session.report.steps.find(({ id }) => id === step)?.outputs?.[Number(output)]?.rows ?? [],
      act: (asked) => act([controls], asked),
      ...{ debug: absent, letters: absent, examples: absent, replay: absent },
    },
  );
}
