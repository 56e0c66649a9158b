import { t } from "../data/t.ts";
import { type ExplodeOptions, type ExplodeStep, explodeStep, type Path } from "../operators/explode.ts";
import { exchangeStep } from "../operators/project.ts";
import { itemOf, packStep, regroupStep } from "../operators/regroup.ts";
import { misuse, namesOf, PATH, visible } from "./fields.ts";
import { type Graph, portOf, producerOf, type StepNode, samePort } from "./graph.ts";
import type { Flat, Name } from "./row.ts";
import type { Flow } from "./step.ts";

/** The names of a row's lists. */
export type ListName<Row> = {
  [K in Name<Row>]-?: NonNullable<Row[K]> extends readonly unknown[] ? K : never;
}[Name<Row>];

type ItemOf<List> = NonNullable<List> extends readonly (infer Item)[] ? Item : never;

type ItemFields<Item, List extends string> = [Item] extends [Uint8Array | readonly unknown[]]
  ? Record<List, Item>
  : [Item] extends [object]
    ? Item
    : Record<List, Item>;

/** A row that `explode` gives. */
export type Child<Row, List extends Name<Row>, Keep extends Name<Row>, As extends string, Index extends string> = Flat<
  Pick<Row, Keep> &
    ([As] extends [never] ? ItemFields<ItemOf<Row[List]>, List> : Record<As, ItemOf<Row[List]>>) &
    Record<Index, number>
>;

/** A row that `regroup` gives. */
export type Regrouped<Row, List extends keyof Row, Item> = Flat<{
  [K in keyof Row]: K extends List ? Item[] | Extract<Row[K], null | undefined> : Row[K];
}>;

export function exploded(parents: Flow, list: string, options: ExplodeOptions): Flow {
  const [children] = parents.append(explodeStep(parents.schema, list, options));
  return children.append(exchangeStep("spread", { kind: "spread" }))[0];
}

/** The explode of this list of these parents that the children stem from. */
function explodeOf(graph: Graph, parents: Flow, list: string, children: Flow): StepNode | undefined {
  const upstream = new Set([children.port.node]);
  for (const node of graph.toReversed()) {
    if (!upstream.has(node.id) || node.kind !== "step") continue;
    if ((node.step as ExplodeStep).list === list && samePort(node.inputs[0], parents.port)) return node;
    for (const port of node.inputs) upstream.add(port.node);
  }
  return undefined;
}

/** Children carry a path only once a regroup asks for it, so that nothing else has to pay for one. */
export function regrouped(parents: Flow, list: string, children: Flow, single: string | undefined): Flow {
  const { builder } = parents;
  const quoted = JSON.stringify(list);
  const explode = children?.builder === builder ? explodeOf(builder.graph(), parents, list, children) : undefined;
  if (!explode) {
    throw misuse(
      `regroup(${quoted}) takes children that come from explode(${quoted}) on the very stream that it is called on.`,
    );
  }
  const path: Path = {
    parent: t.int32().field(`${PATH}parent of ${explode.id}`),
    place: t.int32().field(`${PATH}place in ${explode.id}`),
  };
  builder.replace(explode.id, (explode.step as ExplodeStep).traced(path));
  const arriving = producerOf(builder.graph(), children.port).outputs[children.port.output];
  if (!namesOf(arriving).includes(path.parent.name)) {
    throw misuse(
      `regroup(${quoted}) cannot tell each child's parent. Between explode and regroup there must be no step that ` +
        "makes new rows from its state, such as a window or a join, and no union with other rows.",
    );
  }
  const fields = visible(children.schema);
  const [packed] = children.append(packStep(path, fields, single));
  const waiting = builder.flow(portOf(explode, 1), parents.schema, parents.time, parents.sources);
  return waiting.append(regroupStep(parents.schema, parents.time, list, itemOf(fields, single), path), [packed])[0];
}
