const CHECKS = {
  output: "The output equals an undisturbed run's",
  records: "Each record is in the output or a dead letter, once",
  reader: "A reader sees only whole checkpoints",
  offsets: "Offsets never lead the output",
  invariants: "The invariants hold",
  fence: "A replaced copy commits nothing",
  progress: "Progress resumes after each fault",
  fired: "Every planned fault fired during work",
} as const;

export type CheckName = keyof typeof CHECKS;

export interface CheckResult {
  readonly name: CheckName;
  readonly title: string;
  readonly status: "passed" | "failed" | "skipped";
  /** What was checked, or why it was not. */
  readonly detail: string;
  /** The first few. */
  readonly problems: readonly string[];
}

const MOST_PROBLEMS = 3;

/** What the checks have found. One that never says what it looked at is skipped, and not passed. */
export class Findings {
  readonly #problems = new Map<CheckName, Set<string>>();
  readonly #details = new Map<CheckName, Pick<CheckResult, "status" | "detail">>();

  fail(check: CheckName, problem: string): void {
    const problems = this.#problems.get(check) ?? new Set();
    this.#problems.set(check, problems);
    if (problems.size < MOST_PROBLEMS) problems.add(problem);
  }

  checked(check: CheckName, detail: string): void {
    this.#details.set(check, { status: "passed", detail });
  }

  skip(check: CheckName, detail: string): void {
    this.#details.set(check, { status: "skipped", detail });
  }

  results(): CheckResult[] {
    return (Object.keys(CHECKS) as CheckName[]).map((name) => {
      const problems = [...(this.#problems.get(name) ?? [])];
      const { status, detail } = this.#details.get(name) ?? { status: "skipped", detail: "" };
      const why = detail || (problems.length > 0 ? "" : "the run did not get that far");
      return { name, title: CHECKS[name], status: problems.length > 0 ? "failed" : status, detail: why, problems };
    });
  }
}
