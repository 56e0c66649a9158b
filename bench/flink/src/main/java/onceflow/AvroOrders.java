package onceflow;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.Instant;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.types.Row;

/** Reads the orders' Avro field by field, as generated code would. It asks no registry and resolves no schema. */
final class AvroOrders extends AbstractDeserializationSchema<Row> {
  /** The magic byte and the schema's id. */
  private static final int HEADER = 5;

  private transient BinaryDecoder in;
  private transient ByteBuffer unscaled;

  AvroOrders(Column[] columns) {
    super(Column.rowType(columns));
  }

  @Override
  public Row deserialize(byte[] bytes) throws IOException {
    in = DecoderFactory.get().binaryDecoder(bytes, HEADER, bytes.length - HEADER, in);
    return Row.of(
        in.readLong(),
        in.readIndex() == 0 ? null : in.readInt(),
        in.readIndex() == 0 ? null : in.readString(),
        in.readInt(),
        readPrice(),
        in.readBoolean(),
        Instant.ofEpochMilli(in.readLong()));
  }

  private BigDecimal readPrice() throws IOException {
    unscaled = in.readBytes(unscaled);
    long cents = unscaled.get();
    while (unscaled.hasRemaining()) cents = cents << 8 | unscaled.get() & 0xff;
    return BigDecimal.valueOf(cents, 2);
  }
}
