package onceflow;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.flink.configuration.Configuration;

/** Runs one job on a cluster inside this process, and prints "done" if its input ends. */
public final class Main {
  public static void main(String[] args) {
    try {
      run(Options.parse(args));
    } catch (Throwable error) {
      while (error.getCause() != null) error = error.getCause();
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void run(Options options) throws Exception {
    if (options.text("job").equals("load") && options.text("api").equals("DataStream")) {
      LoadJob.run(options, configuration(options));
    } else {
      for (String script : options.text("script").split(",")) SqlJob.run(options, configuration(options), script);
    }
    System.out.println("done");
    // The benchmark reads what this process has used, and then ends it.
    System.in.read();
    System.exit(0);
  }

  private static Configuration configuration(Options options) throws IOException {
    Path checkpoints = Files.createDirectories(Path.of(options.text("state"), "checkpoints"));
    Map<String, String> settings = new HashMap<>();
    for (String part : new String[] {"jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host", "rest.bind-address"}) {
      settings.put(part, "127.0.0.1");
    }
    settings.put("parallelism.default", options.text("parallelism"));
    settings.put("pipeline.object-reuse", options.text("objectReuse"));
    settings.put("pipeline.generic-types", "false");
    settings.put("state.backend.type", "hashmap");
    settings.put("execution.checkpointing.interval", options.values().getOrDefault("checkpointEvery", "1000") + " ms");
    settings.put("execution.checkpointing.dir", checkpoints.toUri().toString());
    settings.put("restart-strategy.type", "none");
    if (options.flag("follow")) {
      // What high availability would do: keep the job's id, restart after any fault, and resume after a kill.
      settings.put("$internal.pipeline.job-id", "0".repeat(31) + "1");
      settings.put("restart-strategy.type", "fixed-delay");
      settings.put("restart-strategy.fixed-delay.attempts", Integer.toString(Integer.MAX_VALUE));
      settings.put("restart-strategy.fixed-delay.delay", "200 ms");
      settings.put("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
      settings.put("execution.state-recovery.claim-mode", "CLAIM");
      newest(checkpoints).ifPresent(path -> settings.put("execution.state-recovery.path", path.toUri().toString()));
    }
    return Configuration.fromMap(settings);
  }

  /** The folder chk-N with the highest number among those that are complete. */
  private static Optional<Path> newest(Path checkpoints) throws IOException {
    try (Stream<Path> files = Files.walk(checkpoints)) {
      return files
          .filter(file -> file.endsWith("_metadata"))
          .map(Path::getParent)
          .max(Comparator.comparingLong(folder -> Long.parseLong(folder.getFileName().toString().substring(4))));
    }
  }
}
