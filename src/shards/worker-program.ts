import { loadPipeline } from "../runtime/program.ts";
import { sharded } from "./program.ts";

// A shard's workers import this, with the user's module in the query.
export default sharded(await loadPipeline(new URL(import.meta.url).searchParams.get("module") as string));
