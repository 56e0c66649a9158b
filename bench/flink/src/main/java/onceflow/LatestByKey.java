package onceflow;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.types.Row;

/** Passes on only the last row of each key before each checkpoint, which spares the database nearly all upserts. */
final class LatestByKey extends AbstractStreamOperator<Row> implements OneInputStreamOperator<Row, Row> {
  private final int key;
  private final Map<Object, Row> latest = new HashMap<>();

  LatestByKey(int key) {
    this.key = key;
  }

  @Override
  public void processElement(StreamRecord<Row> record) {
    latest.put(record.getValue().getField(key), record.getValue());
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    finish();
  }

  @Override
  public void finish() {
    for (Row row : latest.values()) output.collect(new StreamRecord<>(row));
    latest.clear();
  }
}
