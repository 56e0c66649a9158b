package onceflow;

import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a script of the resources. If it ends with a query, the results go to a tally, whose digest is printed. */
final class SqlJob {
  static void run(Options options, Configuration configuration, String name) throws Exception {
    configuration.setString("table.local-time-zone", "UTC");
    if (options.flag("miniBatch")) {
      configuration.setString("table.exec.mini-batch.enabled", "true");
      configuration.setString("table.exec.mini-batch.allow-latency", "1 s");
      configuration.setString("table.exec.mini-batch.size", "50000");
      configuration.setString("table.optimizer.agg-phase-strategy", "TWO_PHASE");
    }
    TableEnvironment tables = TableEnvironment.create(configuration);
    for (String statement : script(options, name).split(";\\s*")) {
      if (!statement.startsWith("SELECT") && !statement.startsWith("WITH")) {
        tables.executeSql(statement).await();
        continue;
      }
      TallySink.reset(options.flag("whole"), name.startsWith(options.text("updating")));
      tables.sqlQuery(statement).executeInsert(TableDescriptor.forConnector("tally").build()).await();
      System.out.println("digest " + TallySink.digest());
    }
  }

  /** Drops comments, and fills in ${name}: an option, the JDBC URL, or the settings of the topic. */
  private static String script(Options options, String name) throws Exception {
    Map<String, String> values = new HashMap<>(options.values());
    if (options.has("url")) values.put("url", options.jdbcUrl());
    values.put("kafka", options.consumer().entrySet().stream()
        .map(setting -> "'properties.%s' = '%s', ".formatted(setting.getKey(), setting.getValue()))
        .collect(Collectors.joining())
        + "'connector' = 'kafka', 'format' = 'json', 'topic' = '" + options.text("topic") + "', "
        + "'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'");
    try (InputStream file = SqlJob.class.getResourceAsStream("/" + name + ".sql")) {
      String text = new String(file.readAllBytes(), StandardCharsets.UTF_8).replaceAll("(?m)^--.*\n", "").strip();
      for (Map.Entry<String, String> value : values.entrySet()) text = text.replace("${" + value.getKey() + "}", value.getValue());
      return text;
    }
  }
}
