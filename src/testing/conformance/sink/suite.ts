import { badOption } from "../../../data/errors.ts";
import { type ConformanceReport, Course, tryRules } from "../rules.ts";
import { FOLLOWING } from "./following.ts";
import { LEADING } from "./leading.ts";
import type { SinkRole, SinkSuiteOptions } from "./options.ts";
import { NOTES, Trial } from "./trial.ts";
import { TYPES } from "./types.ts";
import { WRITING } from "./writing.ts";

const RULES = [...WRITING, ...FOLLOWING, ...LEADING, TYPES];

async function rolesOf(options: SinkSuiteOptions): Promise<SinkRole[]> {
  const roles: SinkRole[] = [];
  const course = new Course();
  await course.run(options.timeout ?? 30_000, async () => {
    const { session } = await (await Trial.create(course, "follower", options, { schema: NOTES })).connect();
    if (session.ledger) roles.push("lead");
    if (session.holds) roles.push("follower");
    if (session.idempotent) roles.push("idempotent");
  });
  if (roles.length === 0) throw badOption("The sink's session has no ledger and no holds, and is not idempotent.");
  return roles;
}

/**
 * Tries a sink against the contract: crashes at each point, replays, zombies and every column type. It rejects
 * with a `ConformanceError` that says which rules were broken, so it works under any test runner, or none.
 *
 * ```ts
 * await checkSink({ create: () => ({ target: () => mySink(place), read: () => rowsIn(place) }) });
 * ```
 */
export async function checkSink(options: SinkSuiteOptions): Promise<ConformanceReport> {
  const roles = options.role ? [options.role] : await rolesOf(options);
  const rules = RULES.filter(({ needs }) => !needs || options[needs]).flatMap((rule) =>
    roles
      .filter((role) => rule.roles.includes(role))
      .map((role) => ({
        name: rule.name,
        says: roles.length > 1 ? `${rule.says} (Tried as a ${role}.)` : rule.says,
        check: async (course: Course) =>
          rule.check(await Trial.create(course, role, options, rule.setting?.(options) ?? { schema: NOTES })),
      })),
  );
  return tryRules(rules, RULES, options);
}
