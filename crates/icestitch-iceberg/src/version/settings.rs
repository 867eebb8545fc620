//! Iceberg's own table properties.

use std::str::FromStr;

use icestitch_metadata::TableMetadata;
use icestitch_scan::{Error, Result};

pub const DELETES_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";
pub const MERGES_MANIFESTS: &str = "commit.manifest-merge.enabled";

pub fn flag(table: &TableMetadata, name: &str) -> Option<bool> {
    table.property(name).map(|value| value.trim().eq_ignore_ascii_case("true"))
}

pub fn whole_number<T: FromStr>(table: &TableMetadata, name: &str) -> Result<Option<T>> {
    let wrong = |text: &str| Error::argument(format!("the table property {name} must be a whole number, not {text:?}"));
    table.property(name).map(|text| text.trim().parse().map_err(|_| wrong(text))).transpose()
}

/// The properties that the files we write do not follow. That costs other engines only speed or space.
pub fn unfollowed_properties(table: &TableMetadata) -> Vec<&str> {
    let is_unfollowed = |(name, value): &(&String, &String)| match name.as_str() {
        "write.parquet.compression-codec" => {
            !["zstd", "gzip", "snappy", "uncompressed"].contains(&&*value.to_lowercase())
        }
        "write.format.default" => !value.eq_ignore_ascii_case("parquet"),
        _ => false,
    };
    table.properties().iter().filter(is_unfollowed).map(|(name, _)| name.as_str()).collect()
}
