//! How the table's properties say that Parquet files are to be written.

use icestitch_metadata::TableMetadata;
use update_file::{Compression, WriterOptions};

const DELTA_INTEGERS: &str = "icestitch.delta-integers";

/// The options that the table's properties ask for.
pub fn writer_options(table: &TableMetadata) -> WriterOptions {
    let level = table.property("write.parquet.compression-level").and_then(|level| level.parse().ok());
    let compression = match table.property("write.parquet.compression-codec").map(str::to_ascii_lowercase).as_deref() {
        Some("uncompressed") => Compression::None,
        Some("snappy") => Compression::Snappy,
        Some("gzip") => Compression::Gzip,
        // Java puts this codec into every new table's properties, so only a level shows a user's choice.
        Some("zstd") => level.map_or(Compression::Auto, Compression::Zstd),
        _ => Compression::Auto,
    };
    // The default reader of Iceberg 1.8 and 1.9 fails on this encoding, on either format.
    let delta = super::flag(table, DELTA_INTEGERS) == Some(true);
    let mut options = WriterOptions::default().compression(compression).delta_integers(delta);
    for (name, _) in table.properties().iter().filter(|(name, _)| super::flag(table, name) == Some(true)) {
        let Some(column) = name.strip_prefix("write.parquet.bloom-filter-enabled.column.") else { continue };
        let share = table.property(&format!("write.parquet.bloom-filter-fpp.column.{column}"));
        let share = share.and_then(|share| share.parse().ok()).filter(|share| *share > 0.0 && *share < 1.0);
        let bytes = table.property("write.parquet.bloom-filter-max-bytes").and_then(|bytes| bytes.parse().ok());
        options = options.bloom_filter(column, share.unwrap_or(0.01), bytes.unwrap_or(1 << 20));
    }
    match table.property("write.parquet.row-group-size-bytes").and_then(|bytes| bytes.parse().ok()) {
        Some(bytes) => options.row_group_bytes(bytes),
        None => options,
    }
}
