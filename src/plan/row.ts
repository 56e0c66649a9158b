/** The names of a row's fields. */
export type Name<Row> = keyof Row & string;

/** Shows an intersection as one object on hover. */
export type Flat<T> = { [K in keyof T]: T[K] } & {};

/** A row with fields added or replaced. */
export type With<Row, Added> = Flat<Omit<Row, keyof Added> & Added>;

/** What a function that names the fields `K` is given. */
export type Seen<Row, K extends keyof Row> = NoInfer<Flat<Readonly<Pick<Row, K>>>>;

/** A row whose fields have the names that `Names` gives them. */
export type Renamed<Row, Names> = Flat<{
  [K in keyof Row as K extends keyof Names ? (Names[K] extends string ? Names[K] : K) : K]: Row[K];
}>;

/** The names of the fields whose values are all `Value`s. */
export type NameOf<Row, Value> = { [K in Name<Row>]-?: [Row[K]] extends [Value] ? K : never }[Name<Row>];

/** Makes the keys of `Given` that are not `Allowed` fail to compile. */
export type NoOthers<Given, Allowed> = { readonly [K in Exclude<keyof Given, Allowed>]: never };

/** Makes a stream fail to compile as part of a union, unless it has the row's fields with the row's types. */
export type Alike<Row, Other> = [Filled<Row>, Filled<Other>] extends [Filled<Other>, Filled<Row>]
  ? unknown
  : "The streams of a union must have the same fields, of the same types.";

type Filled<Row> = { [K in keyof Row]-?: NonNullable<Row[K]> };

/** A row that may come from either side of a union. */
export type United<Row, Other> = Flat<{
  [K in keyof Row]: Row[K] | (Other extends unknown ? Other[K & keyof Other] : never);
}>;
