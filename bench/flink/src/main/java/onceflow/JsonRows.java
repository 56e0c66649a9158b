package onceflow;

import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.util.Fnv;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.types.Row;

/** Reads JSON straight into typed rows with fastjson2, making no tree and no string for a field's name. */
final class JsonRows extends AbstractDeserializationSchema<Row> {
  private final Column[] columns;
  /** The hashes of the columns' names in rising order, and where each of those columns is. */
  private final long[] hashes;
  private final int[] places;

  JsonRows(Column[] columns) {
    super(Column.rowType(columns));
    this.columns = columns;
    hashes = Arrays.stream(columns).mapToLong(column -> Fnv.hashCode64(column.name())).sorted().toArray();
    places = new int[columns.length];
    for (int place = 0; place < columns.length; place++) {
      places[Arrays.binarySearch(hashes, Fnv.hashCode64(columns[place].name()))] = place;
    }
  }

  @Override
  public Row deserialize(byte[] bytes) {
    Row row = new Row(columns.length);
    try (JSONReader reader = JSONReader.of(bytes)) {
      reader.nextIfObjectStart();
      while (!reader.nextIfObjectEnd()) {
        int found = Arrays.binarySearch(hashes, reader.readFieldNameHashCode());
        if (found < 0) reader.skipValue();
        else row.setField(places[found], read(reader, columns[places[found]].kind(), bytes));
      }
    }
    return row;
  }

  private static Object read(JSONReader reader, Column.Kind kind, byte[] bytes) {
    return switch (kind) {
      case INT -> reader.readInt32();
      case BIGINT -> reader.readInt64();
      case TEXT -> reader.readString();
      case NUMERIC -> reader.readBigDecimal();
      case FLOAT8 -> reader.readDouble();
      case BOOL -> reader.readBool();
      case TIMESTAMPTZ -> reader.readOffsetDateTime().toInstant();
      case JSONB -> {
        // The reader is always one character ahead, and has passed the comma after a value.
        int start = reader.getOffset() - 1;
        reader.skipValue();
        int end = reader.getOffset() - 1;
        yield new String(bytes, start, end - start - (bytes[end - 1] == ',' ? 1 : 0), StandardCharsets.UTF_8);
      }
    };
  }
}
