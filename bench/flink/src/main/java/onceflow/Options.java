package onceflow;

import java.net.URI;
import java.util.HashMap;
import java.util.Map;

/** The arguments, each given as name=value. */
record Options(Map<String, String> values) {
  static Options parse(String[] args) {
    Map<String, String> values = new HashMap<>();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      values.put(pair[0], pair[1]);
    }
    return new Options(values);
  }

  boolean has(String name) {
    return values.containsKey(name);
  }

  String text(String name) {
    if (!has(name)) throw new IllegalArgumentException("The option " + name + " is missing.");
    return values.get(name);
  }

  int number(String name) {
    return Integer.parseInt(text(name));
  }

  boolean flag(String name) {
    return "true".equals(values.get(name));
  }

  /** The option url, which is a postgres:// URL, for pgjdbc. */
  String jdbcUrl() {
    URI url = URI.create(text("url"));
    String[] login = url.getRawUserInfo().split(":", 2);
    return "jdbc:postgresql://%s:%d%s?reWriteBatchedInserts=true&user=%s&password=%s"
        .formatted(url.getHost(), url.getPort() < 0 ? 5432 : url.getPort(), url.getRawPath(), login[0], login.length > 1 ? login[1] : "");
  }

  /** Large polls and socket buffers suit a backlog. Like Onceflow, it reads only committed records. */
  Map<String, String> consumer() {
    return Map.of(
        "bootstrap.servers", text("brokers"),
        "group.id", text("group"),
        "isolation.level", "read_committed",
        "register.consumer.metrics", "false",
        "max.poll.records", "5000",
        "receive.buffer.bytes", "-1");
  }
}
