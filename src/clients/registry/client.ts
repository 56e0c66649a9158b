import { classify, OnceflowError } from "../../data/errors.ts";
import type { Reference, RegisteredSchema, Registry } from "../../data/formats/registry/schemas.ts";
import type { Endpoint } from "./options.ts";
import { get, notARegistry } from "./request.ts";

const MAX_REFERENCES = 1000;
const MAX_REFERENCED_TEXT = 64 * 1024 * 1024;

const isReference = (reference: Reference) =>
  typeof reference?.subject === "string" && Number.isInteger(reference.version);

/** Reads schemas through the REST interface of Confluent's registry, which others offer too. It never writes. */
export class RegistryClient implements Registry {
  /** The one that answered last comes first. */
  #endpoints: readonly Endpoint[];

  constructor(endpoints: readonly Endpoint[]) {
    this.#endpoints = endpoints;
  }

  schema(id: number): Promise<RegisteredSchema | undefined> {
    return this.#fetch(`/schemas/ids/${id}`);
  }

  async resolve(references: readonly Reference[]): Promise<readonly string[] | { readonly missing: Reference }> {
    const texts: string[] = [];
    const seen = new Set<string>();
    let size = 0;
    const visit = async (reference: Reference): Promise<Reference | undefined> => {
      // Old records may need a version that has since been deleted.
      const path = `/subjects/${encodeURIComponent(reference.subject)}/versions/${reference.version}?deleted=true`;
      if (seen.has(path)) return undefined;
      seen.add(path);
      const schema = await this.#fetch(path);
      if (!schema) return reference;
      size += schema.text.length;
      if (seen.size > MAX_REFERENCES || size > MAX_REFERENCED_TEXT) {
        const message = `A schema in the registry refers to more than ${MAX_REFERENCES} others, or ${MAX_REFERENCED_TEXT / 2 ** 20} MiB of them.`;
        throw new OnceflowError("fatal", "REGISTRY_SCHEMA_TOO_LARGE", message);
      }
      const missing = await visitAll(schema.references);
      texts.push(schema.text);
      return missing;
    };
    const visitAll = async (all: readonly Reference[]) => {
      for (const reference of all) {
        const missing = await visit(reference);
        if (missing) return missing;
      }
    };
    const missing = await visitAll(references);
    return missing ? { missing } : texts;
  }

  async #fetch(path: string): Promise<RegisteredSchema | undefined> {
    const endpoints = this.#endpoints;
    for (let i = 0; ; i++) {
      try {
        const answer = await get(endpoints[i], path);
        this.#endpoints = [...endpoints.slice(i), ...endpoints.slice(0, i)];
        return answer && schemaOf(answer, endpoints[i]);
      } catch (error) {
        if (classify(error).kind !== "passing" || i === endpoints.length - 1) throw error;
      }
    }
  }
}

function schemaOf({ schema: text, schemaType, references: given }: Record<string, unknown>, { base }: Endpoint) {
  const [type, references] = [schemaType ?? "AVRO", given ?? []];
  if (
    typeof text === "string" &&
    typeof type === "string" &&
    Array.isArray(references) &&
    references.every(isReference)
  ) {
    return { type, text, references };
  }
  throw notARegistry(base, "answers with something other than a schema");
}
