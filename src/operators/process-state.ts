import { fieldsOf, type Type } from "../data/t.ts";
import type { Field } from "../data/types.ts";
import { typeText } from "../plan/fields.ts";
import { StoredList, StoredMap } from "../state/collections.ts";
import { NONE, type Table } from "../state/table.ts";
import { valueCodec } from "../state/value-codec.ts";
import { Words } from "../state/words.ts";

/** One value for each key. What `get` gives is a copy, so a change to it counts only once it is set. */
export interface ValueState<Value> {
  get(): Value | undefined;
  set(value: Value): void;
  clear(): void;
}

/** A list for each key. Each item is stored alone, so adding one costs the same however long the list is. */
export interface ListState<Item> extends Iterable<Item> {
  readonly length: number;
  /** A negative index counts from the end. */
  at(index: number): Item | undefined;
  push(item: Item): void;
  pop(): Item | undefined;
  clear(): void;
}

/** A map for each key. Its keys are equal as those of `keyBy` are. It is iterated from the entry that was added last. */
export interface MapState<Key, Value> extends Iterable<[Key, Value]> {
  readonly size: number;
  has(key: Key): boolean;
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): void;
  delete(key: Key): boolean;
  clear(): void;
}

/** The key whose row or timer is being processed. It throws at any other time. */
export type CurrentKey = () => { readonly table: Table; readonly key: Words };

/** Declares a piece of state for `process`. */
export interface StateDeclaration<Handle extends { clear(): void } = { clear(): void }> {
  /** All that what is stored depends on. */
  readonly text: string;
  open(name: string, current: CurrentKey, slot: number): Handle;
}

function declared(type: Type): { text: string; named(name: string): Field } {
  const [field] = fieldsOf({ state: type });
  return { text: `${typeText(field.type)}${field.nullable ? " | null" : ""}`, named: (name) => ({ ...field, name }) };
}

const words = new Words();

/** State that holds one value of this type for each key. */
export function valueState<Value>(type: Type<Value>): StateDeclaration<ValueState<Value>> {
  const { text, named } = declared(type);
  return {
    text,
    open(name, current, slot) {
      const codec = valueCodec<Value>(named(name));
      const own = new Words();
      const ownKey = () => own.cut().pushWords(current().key).push(slot);
      return {
        get() {
          const { table } = current();
          const entry = table.find(ownKey());
          return entry === NONE ? undefined : codec.read(table.view, table.valueAt(entry));
        },
        set: (value) => void current().table.put(ownKey(), codec.push(words.cut(), value)),
        clear() {
          const entry = current().table.find(ownKey());
          if (entry !== NONE) current().table.remove(entry);
        },
      };
    },
  };
}

/** State that holds a list of such items for each key. */
export function listState<Item>(type: Type<Item>): StateDeclaration<ListState<Item>> {
  const { text, named } = declared(type);
  return {
    text: `a list of ${text}`,
    open(name, current, slot) {
      const codec = valueCodec<Item>(named(name));
      const cursor = new StoredList();
      const list = () => cursor.seek(current().table, current().key, slot);
      const at = (index: number) => {
        const place = index < 0 ? index + list().size : index;
        const entry = (place | 0) === place ? list().at(place) : NONE;
        return entry === NONE ? undefined : codec.read(cursor.table.view, cursor.table.valueAt(entry));
      };
      return {
        get length() {
          return list().size;
        },
        at,
        push: (item) => void list().push(codec.push(words.cut(), item)),
        pop() {
          const item = at(-1);
          list().cut(Math.max(0, cursor.size - 1));
          return item;
        },
        clear: () => list().cut(0),
        *[Symbol.iterator]() {
          for (let index = 0; index < list().size; index++) yield at(index) as Item;
        },
      };
    },
  };
}

/** State that holds a map for each key. */
export function mapState<Key, Value>(
  keyType: Type<Key>,
  valueType: Type<Value>,
): StateDeclaration<MapState<Key, Value>> {
  const [keys, values] = [declared(keyType), declared(valueType)];
  return {
    text: `a map from ${keys.text} to ${values.text}`,
    open(name, current, slot) {
      const keyCodec = valueCodec<Key>(keys.named(`${name} (key)`), "key");
      const codec = valueCodec<Value>(values.named(name));
      const [cursor, own] = [new StoredMap(), new Words()];
      const map = () => cursor.seek(current().table, current().key, slot);
      const encoded = (key: Key) => keyCodec.push(own.cut(), key);
      const get = (key: Key) => {
        const at = map().find(encoded(key));
        return at === NONE ? undefined : codec.read(current().table.view, at);
      };
      return {
        get size() {
          return map().size;
        },
        has: (key) => map().find(encoded(key)) !== NONE,
        get,
        set: (key, value) => map().set(encoded(key), codec.push(words.cut(), value)),
        delete: (key) => map().delete(encoded(key)),
        clear: () => map().clear(),
        // Backwards, so that deleting the entry in hand moves only one that has been seen.
        *[Symbol.iterator]() {
          for (let index = map().size - 1; index >= 0; index = Math.min(index, map().size) - 1) {
            const at = map().keyOffset(index);
            const key = keyCodec.read(current().table.view, at);
            yield [key, get(key) as Value];
          }
        },
      };
    },
  };
}
