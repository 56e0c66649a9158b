/** Hive's name for the folder of nulls. */
export const NO_VALUE = "__HIVE_DEFAULT_PARTITION__";

/** Words that readers take for a null, as long as no letter is escaped. */
const NULL_WORDS = /^(null|__HIVE_DEFAULT_PARTITION__)$/i;

const percent = (text: string) => Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");

/**
 * Text as a part of one file name, by percent-encoding, which readers of Hive's folders undo. It is ASCII, so no disk
 * normalizes it. Where the disk `foldsCase`, capitals are escaped too, or `US` and `us` would share a folder.
 */
export function escaped(text: string, foldsCase: boolean): string {
  // Windows drops a dot from the end of a name.
  const name = text.replace(foldsCase ? /[^a-z\d_.-]+|\.$/g : /[^\w.-]+|\.$/g, percent);
  return NULL_WORDS.test(name) ? percent(name[0]) + name.slice(1) : name;
}
