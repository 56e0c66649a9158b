import type { AvroRowOptions } from "../../data/formats/avro/decoder.ts";
import type { Family, Format } from "../../data/formats/format.ts";
import { checkOptions, type JsonOptions } from "../../data/formats/json/json.ts";
import type { Registry } from "../../data/formats/registry/schemas.ts";
import { schemaOf, type Type } from "../../data/t.ts";
import type { Schema } from "../../data/types.ts";
import { endpointsOf, type RegistryOptions } from "./options.ts";

export type { RegistryOptions };

export interface RegistryFormatOptions extends JsonOptions {
  /** The registry's URL, or that and how to sign in. The default is `SCHEMA_REGISTRY_URL`. */
  readonly registry?: string | RegistryOptions;
}

export interface AvroOptions extends RegistryFormatOptions, AvroRowOptions {}

type Decoder = ReturnType<Format["decoder"]>;

interface Module<Options> {
  decoder(schema: Schema, wanted: Set<string>, options: Options, registry: Registry): Decoder;
}

/** Takes a `t.record` or a schema, as `json` does. */
export interface RegistryFormat<Options> {
  <Row extends object>(type: Type<Row>, options?: Options): Format<Row>;
  (schema: Schema, options?: Options): Format<Record<string, unknown>>;
}

/** The decoder and the client are loaded with the first records, so that other pipelines start without them. */
function described<Options extends RegistryFormatOptions>(
  encoding: Family["encoding"],
  load: () => Promise<Module<Options>>,
) {
  const make = (type: Type | Schema, options = {} as Options): Format => {
    const schema = schemaOf(type);
    checkOptions(schema, options);
    const endpoints = endpointsOf(options.registry);
    return {
      schema,
      family: { encoding, options, make: make as Family["make"] },
      decoder(wanted) {
        let decode: Decoder = async (records) => {
          const [{ decoder }, { RegistryClient }] = await Promise.all([load(), import("./client.ts")]);
          decode = decoder(schema, new Set(wanted), options, new RegistryClient(endpoints));
          return decode(records);
        };
        return (records) => decode(records);
      },
    };
  };
  return make as RegistryFormat<Options>;
}

/** Avro records in the Confluent wire format. */
export const avro = described<AvroOptions>("avro", () => import("../../data/formats/avro/decoder.ts"));

/** Protobuf messages in the Confluent wire format. */
export const protobuf = described<RegistryFormatOptions>(
  "protobuf",
  () => import("../../data/formats/protobuf/decoder.ts"),
);

/** JSON objects in the Confluent wire format, as its JSON Schema serializer writes them. */
export const jsonSchema = described<RegistryFormatOptions>(
  "json-schema",
  () => import("../../data/formats/registry/json-schema.ts"),
);
