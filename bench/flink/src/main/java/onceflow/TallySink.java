package onceflow;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;

/** The discarding sink, with the digest of bench/nexmark/digest.js. Its totals are static, as all tasks share a process. */
final class TallySink implements Sink<RowData> {
  private static final AtomicLong ROWS = new AtomicLong();
  private static final AtomicInteger SUM = new AtomicInteger();
  private static final Map<Integer, Integer> LATEST = new ConcurrentHashMap<>();
  /** Whether text counts with every letter, or with its length. */
  private static boolean whole;
  /** Whether a row replaces the last one with the same first value. */
  private static boolean updating;

  private final LogicalTypeRoot[] types;

  TallySink(RowType type) {
    this.types = type.getChildren().stream().map(LogicalType::getTypeRoot).toArray(LogicalTypeRoot[]::new);
  }

  static void reset(boolean everyLetter, boolean replacing) {
    updating = replacing;
    whole = everyLetter;
    ROWS.set(0);
    SUM.set(0);
    LATEST.clear();
  }

  static String digest() {
    return (ROWS.get() + LATEST.size()) + " rows, " + LATEST.values().stream().reduce(SUM.get(), Integer::sum);
  }

  private static int mix(int hash, long value) {
    int mixed = (hash ^ (int) value) * 0x9e3779b1;
    return mixed ^ (mixed >>> 15);
  }

  private static int mixText(int hash, BinaryStringData text) {
    // The text is ASCII, so its length is the same in whichever form it already has.
    if (!whole) return mix(hash, text.getJavaObject() == null ? text.getSizeInBytes() : text.getJavaObject().length());
    for (byte letter : text.toBytes()) hash = mix(hash, letter);
    return hash;
  }

  private int hashOf(RowData row) {
    int hash = 1;
    for (int i = 0; i < types.length; i++) {
      hash = switch (types[i]) {
        case INTEGER -> mix(hash, row.getInt(i));
        case BIGINT -> mix(hash, row.getLong(i));
        case DOUBLE -> mix(hash, (long) row.getDouble(i));
        case VARCHAR -> mixText(hash, (BinaryStringData) row.getString(i));
        default -> mix(hash, row.getTimestamp(i, 3).getMillisecond());
      };
    }
    return hash;
  }

  @Override
  public SinkWriter<RowData> createWriter(WriterInitContext context) {
    return new SinkWriter<>() {
      private long rows;
      private int sum;

      @Override
      public void write(RowData row, Context context) {
        if (updating) {
          LATEST.put(row.getInt(0), hashOf(row));
          return;
        }
        rows++;
        sum += hashOf(row);
      }

      @Override
      public void flush(boolean endOfInput) {
        ROWS.addAndGet(rows);
        SUM.addAndGet(sum);
        rows = sum = 0;
      }

      @Override
      public void close() {}
    };
  }
}
