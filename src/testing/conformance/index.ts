export { type Breach, ConformanceError, type ConformanceReport, type SuiteOptions } from "./rules.ts";
export type { ReadRow, SinkPlace, SinkRole, SinkSetting, SinkSuiteOptions } from "./sink/options.ts";
export { checkSink } from "./sink/suite.ts";
export { checkSource } from "./source/suite.ts";
export type { SourcePlace, SourceSuiteOptions } from "./source/trial.ts";
