// The package exports only its index, which loads every version of every request, its clients and its schema
// registries. Its version is pinned, so its files are known, and the build copies in what is named here.
// Each request but that for groups of Kafka 4 is in a version that Kafka 3.1 takes.

export type { Connection } from "@platformatic/kafka";
export { api as consumerGroupsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/consumer-group-describe-v0.js";
export { api as createTopicsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/create-topics-v7.js";
export { api as deleteRecordsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/delete-records-v2.js";
export { api as deleteTopicsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/delete-topics-v6.js";
export { api as configsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/describe-configs-v4.js";
export { api as classicGroupsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/describe-groups-v5.js";
export { api as producersApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/describe-producers-v0.js";
export { api as transactionsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/admin/describe-transactions-v0.js";
export { createRequest as fetchRequest } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/fetch-v13.js";
export { api as heartbeatApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/heartbeat-v4.js";
export { api as joinApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/join-group-v7.js";
export { api as leaveApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/leave-group-v4.js";
export { api as listOffsetsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/list-offsets-v6.js";
export { api as offsetCommitApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/offset-commit-v8.js";
export { api as offsetFetchApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/offset-fetch-v8.js";
export { api as epochEndApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/offset-for-leader-epoch-v4.js";
export { api as syncApi } from "../../../node_modules/@platformatic/kafka/dist/apis/consumer/sync-group-v5.js";
export { createAPI } from "../../../node_modules/@platformatic/kafka/dist/apis/definitions.js";
export { api as apiVersionsApi } from "../../../node_modules/@platformatic/kafka/dist/apis/metadata/api-versions-v1.js";
export { api as findCoordinatorApi } from "../../../node_modules/@platformatic/kafka/dist/apis/metadata/find-coordinator-v3.js";
export { api as metadataApi } from "../../../node_modules/@platformatic/kafka/dist/apis/metadata/metadata-v12.js";
export { api as enlistApi } from "../../../node_modules/@platformatic/kafka/dist/apis/producer/add-partitions-to-txn-v3.js";
export { api as endApi } from "../../../node_modules/@platformatic/kafka/dist/apis/producer/end-txn-v3.js";
export { api as initApi } from "../../../node_modules/@platformatic/kafka/dist/apis/producer/init-producer-id-v4.js";
export {
  api as stockProduceApi,
  parseResponse as produceResponse,
} from "../../../node_modules/@platformatic/kafka/dist/apis/producer/produce-v9.js";
export { api as saslAuthenticateApi } from "../../../node_modules/@platformatic/kafka/dist/apis/security/sasl-authenticate-v2.js";
export { api as saslHandshakeApi } from "../../../node_modules/@platformatic/kafka/dist/apis/security/sasl-handshake-v1.js";
export {
  protocolErrors,
  protocolErrorsCodesById,
} from "../../../node_modules/@platformatic/kafka/dist/protocol/errors.js";
export { Reader } from "../../../node_modules/@platformatic/kafka/dist/protocol/reader.js";
export { authenticate as tokenLogin } from "../../../node_modules/@platformatic/kafka/dist/protocol/sasl/oauth-bearer.js";
export { authenticate as plainLogin } from "../../../node_modules/@platformatic/kafka/dist/protocol/sasl/plain.js";
export {
  authenticate as scramLogin,
  defaultCrypto,
} from "../../../node_modules/@platformatic/kafka/dist/protocol/sasl/scram-sha.js";
export { Writer } from "../../../node_modules/@platformatic/kafka/dist/protocol/writer.js";
