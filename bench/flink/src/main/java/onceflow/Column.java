package onceflow;

import java.io.Serializable;
import java.math.BigDecimal;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.Arrays;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.types.Row;

/** A column of the target table, and so a field of the typed rows. */
record Column(String name, Kind kind) implements Serializable {
  enum Kind {
    INT(Types.INT, java.sql.Types.INTEGER),
    BIGINT(Types.LONG, java.sql.Types.BIGINT),
    TEXT(Types.STRING, java.sql.Types.VARCHAR),
    NUMERIC(Types.BIG_DEC, java.sql.Types.NUMERIC),
    FLOAT8(Types.DOUBLE, java.sql.Types.DOUBLE),
    BOOL(Types.BOOLEAN, java.sql.Types.BOOLEAN),
    TIMESTAMPTZ(Types.INSTANT, java.sql.Types.TIMESTAMP_WITH_TIMEZONE),
    JSONB(Types.STRING, java.sql.Types.OTHER);

    final TypeInformation<?> type;
    final int sqlType;

    Kind(TypeInformation<?> type, int sqlType) {
      this.type = type;
      this.sqlType = sqlType;
    }
  }

  /** Reads a list such as "id bigint, price numeric(10,2)". */
  static Column[] parse(String list) {
    return Arrays.stream(list.split(", "))
        .map(column -> column.split("[ (]"))
        .map(words -> new Column(words[0], Kind.valueOf(words[1].toUpperCase())))
        .toArray(Column[]::new);
  }

  static String[] names(Column[] columns) {
    return Arrays.stream(columns).map(Column::name).toArray(String[]::new);
  }

  static TypeInformation<Row> rowType(Column[] columns) {
    return Types.ROW(Arrays.stream(columns).map(column -> column.kind.type).toArray(TypeInformation[]::new));
  }

  void bind(PreparedStatement statement, int place, Object value) throws SQLException {
    if (value == null) {
      // With the type of its values, since pgjdbc prepares a statement again whenever a parameter's type changes.
      if (kind == Kind.TIMESTAMPTZ) statement.setNull(place, kind.sqlType, "timestamptz");
      else statement.setNull(place, kind.sqlType);
      return;
    }
    switch (kind) {
      case INT -> statement.setInt(place, (Integer) value);
      case BIGINT -> statement.setLong(place, (Long) value);
      case TEXT -> statement.setString(place, (String) value);
      case NUMERIC -> statement.setBigDecimal(place, (BigDecimal) value);
      case FLOAT8 -> statement.setDouble(place, (Double) value);
      case BOOL -> statement.setBoolean(place, (Boolean) value);
      case TIMESTAMPTZ -> statement.setObject(place, ((Instant) value).atOffset(ZoneOffset.UTC));
      case JSONB -> statement.setObject(place, value, kind.sqlType);
    }
  }
}
