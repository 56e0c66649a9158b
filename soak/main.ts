import { Command } from "commander";
import { whole } from "../src/cli/chaos/options.ts";
import { soakReal } from "./real.ts";
import { soakShards } from "./shards.ts";
import { soakSimulated } from "./simulated.ts";

const { faults, seeds, shardRounds, seed } = new Command("npm run soak --")
  .option("--faults <n>", "real faults", whole, 1000)
  .option("--seeds <n>", "simulated seeds", whole, 200_000)
  .option("--shard-rounds <n>", "rounds of five faults among sharded processes", whole, 20)
  .option("--seed <n>", "the first seed of each", whole, 1)
  .parse()
  .opts();

const tallies = [
  ...(faults > 0 ? [await soakReal(faults, seed)] : []),
  ...(shardRounds > 0 ? [await soakShards(shardRounds, seed)] : []),
  ...(seeds > 0 ? [await soakSimulated(seeds, seed)] : []),
];
for (const tally of tallies) console.log(`\n${tally}`);
process.exitCode = tallies.some(({ failures }) => failures.length > 0) ? 1 : 0;
