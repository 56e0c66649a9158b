import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import type * as Library from "@platformatic/kafka";

export type Reader = Library.Reader;
export type Writer = Library.Writer;
export type Connection = Library.Connection;

type All = typeof Library;

// The package's index loads every version of every request, its clients and its schema registries, which takes
// several times as long as the parts below. Its version is pinned, so its files are known.
const index = pathToFileURL(createRequire(import.meta.url).resolve("@platformatic/kafka"));
const load = <Part = All>(file: string): Promise<Part> => import(new URL(`${file}.js`, index).href);

export const [
  { Reader },
  { Writer },
  { protocolErrors, protocolErrorsCodesById },
  { createAPI },
  { createRequest: fetchRequest },
  { api: apiVersionsApi },
  { api: metadataApi },
  { api: findCoordinatorApi },
  { api: listOffsetsApi },
  { api: epochEndApi },
  { api: offsetCommitApi },
  { api: saslHandshakeApi },
  { api: saslAuthenticateApi },
] = await Promise.all([
  load("protocol/reader"),
  load("protocol/writer"),
  load("protocol/errors"),
  load("apis/definitions"),
  load<All["fetchV13"]>("apis/consumer/fetch-v13"),
  load<All["apiVersionsV1"]>("apis/metadata/api-versions-v1"),
  load<All["metadataV12"]>("apis/metadata/metadata-v12"),
  load<All["findCoordinatorV3"]>("apis/metadata/find-coordinator-v3"),
  load<All["listOffsetsV6"]>("apis/consumer/list-offsets-v6"),
  load<All["offsetForLeaderEpochV4"]>("apis/consumer/offset-for-leader-epoch-v4"),
  load<All["offsetCommitV8"]>("apis/consumer/offset-commit-v8"),
  load<All["saslHandshakeV1"]>("apis/security/sasl-handshake-v1"),
  load<All["saslAuthenticateV2"]>("apis/security/sasl-authenticate-v2"),
]);

/** These bring in all requests, so they are loaded only for a cluster that needs them. */
export const mechanisms = {
  plain: () => load<All["saslPlain"]>("protocol/sasl/plain"),
  scram: () => load<All["saslScramSha"]>("protocol/sasl/scram-sha"),
  oauth: () => load<All["saslOAuthBearer"]>("protocol/sasl/oauth-bearer"),
};

/** Needed only to take over from a consumer group. */
export const groupApis = {
  offsets: () => load<All["offsetFetchV8"]>("apis/consumer/offset-fetch-v8"),
  classic: () => load<All["describeGroupsV5"]>("apis/admin/describe-groups-v5"),
  consumer: () => load<All["consumerGroupDescribeV0"]>("apis/admin/consumer-group-describe-v0"),
};

/** Needed only to write. Each is the newest version that Kafka 3.1 takes from a client. */
export const producerApis = {
  init: () => load<All["initProducerIdV4"]>("apis/producer/init-producer-id-v4"),
  enlist: () => load<All["addPartitionsToTxnV3"]>("apis/producer/add-partitions-to-txn-v3"),
  produce: () => load<All["produceV9"]>("apis/producer/produce-v9"),
  end: () => load<All["endTxnV3"]>("apis/producer/end-txn-v3"),
  describe: () => load<All["describeTransactionsV0"]>("apis/admin/describe-transactions-v0"),
  createTopics: () => load<All["createTopicsV7"]>("apis/admin/create-topics-v7"),
};

/** Needed only by shards. Each is the newest version that Kafka 3.1 takes. */
export const shardApis = {
  join: () => load<All["joinGroupV7"]>("apis/consumer/join-group-v7"),
  sync: () => load<All["syncGroupV5"]>("apis/consumer/sync-group-v5"),
  heartbeat: () => load<All["heartbeatV4"]>("apis/consumer/heartbeat-v4"),
  leave: () => load<All["leaveGroupV4"]>("apis/consumer/leave-group-v4"),
  deleteRecords: () => load<All["deleteRecordsV2"]>("apis/admin/delete-records-v2"),
  deleteTopics: () => load<All["deleteTopicsV6"]>("apis/admin/delete-topics-v6"),
};

/** Needed only to write and to rewind. */
export const configsApi = () => load<All["describeConfigsV4"]>("apis/admin/describe-configs-v4");
