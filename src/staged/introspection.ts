import { type Runtime, Session } from "node:inspector";

/** The variables that a function can see at one level, innermost first in a list of scopes. */
export interface Scope {
  /** Such as `Closure (name)`, `Block`, `Module` or `Global`. */
  readonly description: string;
  readonly object: Record<string, unknown>;
}

export interface Hidden {
  /** The engine's own properties, such as `[[Scopes]]` or `[[BoundArgs]]`, and private fields, by name. */
  readonly values: Map<string, unknown>;
  /** For a function, the path or URL of its file. */
  readonly script: string | undefined;
}

const SLOT = "onceflow.introspection";
const WANTED = /^#|^\[\[(Scopes|TargetFunction|BoundThis|BoundArgs|PrimitiveValue|PromiseState|PromiseResult)\]\]$/;

/** Sees what the language hides, through the inspector's session within this thread. It opens no port. */
export class Introspection {
  readonly #session = new Session();
  readonly #scripts = new Map<string, string>();
  /** Values cross between the program and the session here. */
  readonly #slot: { value?: unknown } = {};
  readonly #slotId: string | undefined;

  constructor() {
    this.#session.connect();
    this.#session.on("Debugger.scriptParsed", ({ params }) => this.#scripts.set(params.scriptId, params.url));
    this.#post("Debugger.enable");
    this.#post("Debugger.disable");
    Reflect.set(globalThis, Symbol.for(SLOT), this.#slot);
    this.#slotId = this.#post("Runtime.evaluate", { expression: `globalThis[Symbol.for("${SLOT}")]` }).result.objectId;
    Reflect.deleteProperty(globalThis, Symbol.for(SLOT));
  }

  hidden(value: object): Hidden {
    this.#slot.value = value;
    const { objectId } = this.#onSlot("function () { return this.value }").result;
    const found = this.#post<Record<string, Runtime.PropertyDescriptor[] | undefined>>("Runtime.getProperties", {
      objectId,
      ownProperties: true,
      nonIndexedPropertiesOnly: true,
    });
    const all = [...(found.internalProperties ?? []), ...(found.privateProperties ?? [])];
    const location = all.find(({ name }) => name === "[[FunctionLocation]]")?.value?.value;
    const wanted = all.filter(({ name }) => WANTED.test(name));
    return {
      values: new Map(wanted.map(({ name, value }) => [name, value && this.#local(value)])),
      script: location && this.#scripts.get(location.scriptId),
    };
  }

  close(): void {
    this.#session.disconnect();
  }

  #local({ objectId, value, unserializableValue }: Runtime.RemoteObject): unknown {
    this.#onSlot("function (value) { this.value = value }", { objectId, value, unserializableValue });
    return this.#slot.value;
  }

  #onSlot(functionDeclaration: string, ...given: Runtime.CallArgument[]) {
    return this.#post("Runtime.callFunctionOn", { objectId: this.#slotId, functionDeclaration, arguments: given });
  }

  /** A session within the thread answers before `post` returns. */
  #post<Answer = { result: Runtime.RemoteObject }>(method: string, params: object = {}): Answer {
    let answer: { error: Error | null; result: unknown } | undefined;
    this.#session.post(method, params, (error, result) => {
      answer = { error, result };
    });
    if (answer?.error) throw answer.error;
    return answer?.result as Answer;
  }
}
