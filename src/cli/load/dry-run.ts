import { dryRun, type Preview } from "../../load/dry-run.ts";
import type { LoadOptions } from "../../load/options.ts";
import { EXIT } from "../exit.ts";
import type { Job } from "../job.ts";
import { printable } from "../text.ts";

const REASONS_SHOWN = 10;

/** SQL, with all else in comments. */
function linesOf({ source, table, statements, records, refusals }: Preview): string[] {
  const refused = refusals.reduce((sum, { count }) => sum + count, 0);
  const comment = (text: string) => `-- ${printable(text).replaceAll("\n", " ")}`;
  return [
    comment(`${source} into ${table}`),
    ...(statements.length > 0 ? statements.map((sql) => `${printable(sql)};`) : [comment("No DDL.")]),
    comment(`Of ${records} sampled records, ${refused} would be refused.`),
    ...refusals
      .slice(0, REASONS_SHOWN)
      .map(({ count, reason, origin }) => comment(`  ${count}, first ${origin}: ${reason}`)),
    "",
  ];
}

export async function showDryRun({ options }: Job): Promise<number> {
  const previews = await dryRun(options.params as LoadOptions);
  const lines = [...previews.flatMap(linesOf), "-- Nothing was written. Constraints and triggers were not tried."];
  process.stdout.write(`${lines.join("\n")}\n`);
  return previews.some(({ refusals }) => refusals.length > 0) ? EXIT.deadLetters : EXIT.done;
}
