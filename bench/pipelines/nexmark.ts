// One of the Nexmark examples as it stands, with a discarding sink in the place of its table.
import { withConnectors } from "../../dist/testing/swap.js";
import { tallySink } from "../nexmark/tally-sink.js";

const { QUERY, DIGEST, LATEST, WHOLE } = process.env;
const sink = tallySink({ path: DIGEST, latest: LATEST === "true", whole: WHOLE === "true" });

export default withConnectors((await import(`../../examples/nexmark/${QUERY}.ts`)).default, {
  source: (source) => source,
  target: ({ name }) => ({ sink, name, options: undefined }),
});
