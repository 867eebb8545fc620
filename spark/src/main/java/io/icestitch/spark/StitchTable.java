package io.icestitch.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Collections;
import java.util.EnumSet;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.stream.Stream;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.SnapshotRef;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.SparkTableUtil;
import org.apache.iceberg.spark.SparkWriteConf;
import org.apache.iceberg.spark.source.SparkMetadataColumn;
import org.apache.iceberg.spark.source.SparkTable;
import org.apache.iceberg.types.TypeUtil;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.connector.catalog.CatalogV2Util;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperation.Command;
import org.apache.spark.sql.connector.write.RowLevelOperationBuilder;
import org.apache.spark.sql.connector.write.RowLevelOperationInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** One version of a table. It decides whether Iceberg or the native library serves a statement. */
public class StitchTable extends SparkTable {
  /** The number of a row's file, and in the low 32 bits its position. */
  static final String ADDRESS = "_icestitch_row";

  static final String SIDE_BRANCH = "icestitch";
  private static final Set<String> UNSUPPORTED_TYPES = Set.of("VARIANT", "GEOMETRY", "GEOGRAPHY");

  /** Statements share a version, and what it has read, for as long as the table is unchanged. */
  private static final Map<BaseTable, Version> NEWEST =
      Collections.synchronizedMap(new WeakHashMap<>());

  private final TableMetadata metadata;
  private final Version version;

  StitchTable(BaseTable table, JsonNode earlier) {
    super(table);
    metadata = table.operations().current();
    Version own = new Version(table.name(), table.io(), address(metadata), earlier);
    version = earlier != null ? own : NEWEST.merge(table, own, (a, b) -> a.equals(b) ? a : b);
  }

  /** With the schema and the heads, a task finds the version after its file has been deleted. */
  private static String address(TableMetadata metadata) {
    var text = new StringBuilder(metadata.metadataFileLocation());
    text.append('#').append(metadata.currentSchemaId());
    for (String branch : new String[] {"main", "icestitch"}) {
      var head = metadata.ref(branch);
      text.append('&').append(branch).append('=').append(head == null ? "" : head.snapshotId());
    }
    return text.toString();
  }

  /** The table that the argument of a procedure or a function names, or null if it is not ours. */
  static StitchTable find(String name, CatalogPlugin defaultCatalog) {
    var found =
        Spark3Util.catalogAndIdentifier("table", SparkSession.active(), name, defaultCatalog);
    try {
      return found.catalog() instanceof StitchCatalog catalog
              && catalog.loadTable(found.identifier()) instanceof StitchTable table
          ? table
          : null;
    } catch (NoSuchTableException error) {
      throw new IllegalArgumentException("the table " + name + " does not exist", error);
    }
  }

  static StitchTable require(String name, CatalogPlugin defaultCatalog) {
    StitchTable table = find(name, defaultCatalog);
    if (table == null) {
      throw new IllegalArgumentException(name + " is no table of a StitchCatalog");
    }
    return table;
  }

  BaseTable base() {
    return (BaseTable) table();
  }

  /** The property outlives a branch that was dropped, and the library then says what to do. */
  boolean hasSideBranch() {
    return metadata.ref(SIDE_BRANCH) != null
        || metadata.properties().containsKey(SIDE_BRANCH + ".branch");
  }

  Version loaded() {
    return version;
  }

  Version versionIn(String location) {
    return location.equals(version.location())
        ? version
        : new Version(table().name(), table().io(), location, null);
  }

  /**
   * Whether it has a column that Iceberg cannot serve, or is a version that Iceberg does not know.
   */
  boolean isStitched() {
    return version.isEarlier() || hasSideBranch() && !version.contents().stitched().isEmpty();
  }

  Contents contents() {
    return isStitched()
        ? version.contents()
        : new Contents(metadata.schema(), super.schema(), Set.of(), Set.of());
  }

  /** A handle that follows the catalog, and can commit. */
  Handle openForWrite() {
    requireNewest();
    return Handle.openTable(table().name(), null, new Host(base().operations()));
  }

  private void requireNewest() {
    if (version.isEarlier()) {
      throw new IllegalArgumentException("an earlier version of " + name() + " is read-only");
    }
  }

  /** Returns the new version, the rows, and the bytes that were written. */
  JsonNode change(String kind, JsonNode arguments) {
    try (Handle handle = openForWrite()) {
      return handle.call("change", Json.object(kind, arguments), new Caller(this));
    }
  }

  /** Whether the native library can read and write all of the table. It may read the manifests. */
  boolean isWritable() {
    var options = CaseInsensitiveStringMap.empty();
    return isStitched()
        || isSupported()
            && new StitchScan(
                    new StitchScanBuilder(this, version, options, null, true).withoutColumns())
                .isAllParquet();
  }

  private boolean isSupported() {
    return metadata.formatVersion() >= 2
        && metadata.property(TableProperties.ENCRYPTION_TABLE_KEY, null) == null
        && metadata.property(TableProperties.DEFAULT_FILE_FORMAT, "parquet").matches("(?i)parquet")
        && TypeUtil.find(metadata.schema(), t -> UNSUPPORTED_TYPES.contains(t.typeId().name()))
            == null;
  }

  /** Whether rows that another engine rewrites can always be told apart. */
  boolean hasRowIdentity() {
    return metadata.formatVersion() >= 3 || !metadata.schema().identifierFieldIds().isEmpty();
  }

  /**
   * A snapshot id, a version or a tag, as the library names it. It is null for a branch, and for a
   * snapshot of format 1, which has no version number.
   */
  JsonNode earlier(String text) {
    SnapshotRef reference = metadata.ref(text);
    if (!text.matches("-?\\d+")) {
      return reference != null && reference.isBranch() ? null : Json.object("tag", text);
    }
    Snapshot snapshot = metadata.snapshot(Long.parseLong(text));
    long number = snapshot == null ? Long.parseLong(text) : snapshot.sequenceNumber();
    return number == 0 ? null : Json.object("version", number);
  }

  /** Fails if the table has a column that something of Iceberg's own would get wrong. */
  void requireNothingStitched(String what) {
    for (String column : contents().stitched()) {
      throw new UnsupportedOperationException(
          "%s cannot serve the column \"%s\" of %s, which is private or derived; publish it first"
              .formatted(what, column, name()));
    }
  }

  boolean readsStitched(Expression expression) {
    Set<String> stitched = contents().stitched();
    return Stream.of(expression.references()).anyMatch(c -> stitched.contains(c.fieldNames()[0]));
  }

  @Override
  public StructType schema() {
    return contents().inSpark();
  }

  @Override
  public Column[] columns() {
    return isStitched() ? CatalogV2Util.structTypeToV2Columns(schema()) : super.columns();
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    var address = SparkMetadataColumn.builder().name(ADDRESS).dataType(DataTypes.LongType);
    return Stream.concat(
            Stream.of(super.metadataColumns()), Stream.of(address.withNullability(false).build()))
        .toArray(MetadataColumn[]::new);
  }

  @Override
  public Set<TableCapability> capabilities() {
    Set<TableCapability> capabilities = EnumSet.copyOf(super.capabilities());
    // Spark then casts new rows to the table's types, which our writer relies on.
    capabilities.removeIf(one -> one == TableCapability.ACCEPT_ANY_SCHEMA && insertsItself());
    return capabilities;
  }

  @Override
  public SparkTable copyWithBranch(String branch) {
    requireNothingStitched("the branch " + branch);
    return super.copyWithBranch(branch);
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    if (SparkTableUtil.determineReadBranch(spark(), this, options) != null) {
      requireNothingStitched("a branch");
      return super.newScanBuilder(options);
    }
    boolean isFlat = metadata.schema().columns().stream().noneMatch(c -> c.type().isNestedType());
    if (!isStitched() && (isFlat || !isSupported())) {
      return super.newScanBuilder(options);
    }
    ScanBuilder plain = version.isEarlier() ? null : super.newScanBuilder(options);
    return new StitchScanBuilder(this, version, options, plain, false);
  }

  /** New rows may have private values, and a key must stay unique. */
  private boolean insertsItself() {
    return isStitched() || !metadata.schema().identifierFieldIds().isEmpty() && isWritable();
  }

  /** Whether a write goes straight to {@code main}, with no option that only Iceberg knows. */
  private boolean isPlainWrite(CaseInsensitiveStringMap options) {
    requireNewest();
    SparkWriteConf settings = new SparkWriteConf(spark(), table(), options);
    if (SparkTableUtil.determineWriteBranch(spark(), this, options) != null
        || settings.wapEnabled() && settings.wapId() != null
        || settings.isolationLevel() != null
        || !settings.extraSnapshotMetadata().isEmpty()) {
      requireNothingStitched(
          "a write to a branch, for an audit, or with isolation-level or snapshot-property");
      return false;
    }
    return true;
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    WriteBuilder plain = super.newWriteBuilder(info);
    return insertsItself() && isPlainWrite(info.options()) ? new Insert(this, info, plain) : plain;
  }

  @Override
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    boolean isOurs = info.command() == Command.DELETE ? isStitched() : isWritable();
    return isOurs && isPlainWrite(info.options())
        ? () -> new RowOperation(this, info.command())
        : super.newRowLevelOperationBuilder(info);
  }

  /** Iceberg drops whole files, and their column files go with them. */
  @Override
  public boolean canDeleteWhere(Predicate[] predicates) {
    var columns = Stream.of(predicates).flatMap(predicate -> Stream.of(predicate.references()));
    return !version.isEarlier()
        && columns.allMatch(column -> contents().field(column.fieldNames()[0]) != null)
        && Stream.of(predicates).noneMatch(this::readsStitched)
        && super.canDeleteWhere(predicates);
  }

  /** Spark's caches go by this and by {@link #equals}, and {@code main} alone does not tell. */
  @Override
  public String version() {
    return hasSideBranch() ? version.toString() : super.version();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof StitchTable that
        && super.equals(that)
        && version().equals(that.version());
  }

  @Override
  public int hashCode() {
    return super.hashCode() ^ version().hashCode();
  }
}
