import { importPlugin } from "../../load/targets/plugin.ts";

export { loader as default } from "../../load/load.ts";

// Each worker imports this module by the same URL, and so has the plugin before it plans.
await importPlugin(new URL(import.meta.url).searchParams.get("module") as string);
