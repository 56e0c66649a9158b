package onceflow;

import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.types.Row;
import org.apache.flink.util.Collector;

/** Takes rows of (id, customer, visits), counts each customer's, and passes on all but the first with that count. */
final class Revisits extends RichFlatMapFunction<Row, Row> {
  private transient ValueState<Long> visits;

  @Override
  public void open(OpenContext context) {
    visits = getRuntimeContext().getState(new ValueStateDescriptor<>("visits", Types.LONG));
  }

  @Override
  public void flatMap(Row row, Collector<Row> out) throws IOException {
    Long before = visits.value();
    visits.update(before == null ? 1 : before + 1);
    if (before != null) out.collect(Row.of(row.getField(0), row.getField(1), before + 1));
  }
}
