package onceflow;

import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** Makes TallySink the connector "tally". */
public final class TallyFactory implements DynamicTableSinkFactory {
  @Override
  public String factoryIdentifier() {
    return "tally";
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of();
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Set.of();
  }

  @Override
  public DynamicTableSink createDynamicTableSink(Context context) {
    return new Table((RowType) context.getPhysicalRowDataType().getLogicalType());
  }

  private record Table(RowType type) implements DynamicTableSink {
    /** Like the blackhole, it asks for no row before an update. */
    @Override
    public ChangelogMode getChangelogMode(ChangelogMode requested) {
      return requested.containsOnly(RowKind.INSERT) ? requested : ChangelogMode.upsert();
    }

    @Override
    public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
      return SinkV2Provider.of(new TallySink(type));
    }

    @Override
    public DynamicTableSink copy() {
      return this;
    }

    @Override
    public String asSummaryString() {
      return "tally";
    }
  }
}
