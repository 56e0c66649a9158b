package onceflow;

import java.util.Arrays;
import java.util.Collections;
import java.util.stream.Collectors;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.jdbc.JdbcConnectionOptions.JdbcConnectionOptionsBuilder;
import org.apache.flink.connector.jdbc.JdbcExactlyOnceOptions;
import org.apache.flink.connector.jdbc.JdbcExecutionOptions;
import org.apache.flink.connector.jdbc.core.datastream.sink.JdbcSink;
import org.apache.flink.connector.jdbc.core.datastream.sink.JdbcSinkBuilder;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceBuilder;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.types.Row;
import org.apache.kafka.clients.consumer.OffsetResetStrategy;
import org.postgresql.xa.PGXADataSource;

/** A topic into a table, with the DataStream API. */
final class LoadJob {
  static void run(Options options, Configuration configuration) throws Exception {
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(configuration);
    Column[] columns = Column.parse(options.text("columns"));
    DataStream<Row> rows = env.fromSource(source(options, columns), WatermarkStrategy.noWatermarks(), "topic");
    if (options.has("upsertBy")) {
      int key = Arrays.asList(Column.names(columns)).indexOf(options.text("upsertBy"));
      rows = rows.transform("latest", rows.getType(), new LatestByKey(key));
    }
    if (options.flag("revisits")) {
      rows = rows.keyBy(row -> row.<Integer>getFieldAs(1), Types.INT).flatMap(new Revisits(), rows.getType());
    }
    rows.sinkTo(sink(options, columns));
    env.execute();
  }

  private static KafkaSource<Row> source(Options options, Column[] columns) {
    KafkaSourceBuilder<Row> source = KafkaSource.<Row>builder()
        .setTopics(options.text("topic"))
        .setStartingOffsets(OffsetsInitializer.committedOffsets(OffsetResetStrategy.EARLIEST))
        .setValueOnlyDeserializer(options.flag("avro") ? new AvroOrders(columns) : new JsonRows(columns));
    options.consumer().forEach(source::setProperty);
    if (!options.flag("follow") && !options.flag("endless")) source.setBounded(OffsetsInitializer.latest());
    return source.build();
  }

  private static String statement(Options options, String[] names) {
    String insert = "INSERT INTO %s (%s) VALUES (%s)"
        .formatted(options.text("table"), String.join(", ", names), String.join(", ", Collections.nCopies(names.length, "?")));
    if (!options.has("upsertBy")) return insert;
    String key = options.text("upsertBy");
    return Arrays.stream(names)
        .filter(name -> !name.equals(key))
        .map(name -> name + " = excluded." + name)
        .collect(Collectors.joining(", ", insert + " ON CONFLICT (" + key + ") DO UPDATE SET ", ""));
  }

  private static JdbcSink<Row> sink(Options options, Column[] columns) {
    String url = options.jdbcUrl();
    boolean xa = options.text("sink").equals("XA");
    JdbcExecutionOptions.Builder batches = JdbcExecutionOptions.builder().withBatchSize(options.number("batch"));
    // The XA sink allows no retries of its own. Either sink flushes at each checkpoint.
    if (xa) batches.withMaxRetries(0);
    JdbcSinkBuilder<Row> sink = JdbcSink.<Row>builder()
        .withExecutionOptions(batches.withBatchIntervalMs(options.has("flushEvery") ? options.number("flushEvery") : 0).build())
        .withQueryStatement(statement(options, Column.names(columns)), (statement, row) -> {
          for (int i = 0; i < columns.length; i++) columns[i].bind(statement, i + 1, row.getField(i));
        });
    if (!xa) {
      return sink.buildAtLeastOnce(new JdbcConnectionOptionsBuilder().withUrl(url).withDriverName("org.postgresql.Driver").build());
    }
    // PostgreSQL allows one XA transaction on a connection.
    return sink.buildExactlyOnce(JdbcExactlyOnceOptions.builder().withTransactionPerConnection(true).build(), () -> {
      PGXADataSource source = new PGXADataSource();
      source.setUrl(url);
      return source;
    });
  }
}
