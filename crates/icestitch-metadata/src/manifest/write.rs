//! Writing manifests.

use std::cmp::Ordering;

use bytes::Bytes;

use super::partition_value::write_value;
use super::{
    ColumnMetrics, Content, DataFile, EntryStatus, FieldSummary, ManifestContent, ManifestEntry, ManifestFile,
    UNASSIGNED_SEQUENCE_NUMBER, avro_schema,
};
use crate::avro::{Container, ContainerWriter, Encoder};
use crate::{PartitionSpec, Result, Schema, Type, Value, invalid, to_json, unsupported};

/// Writes a manifest of format 2 or 3, and describes it for a manifest list as if it were stored at `path`.
///
/// Added and deleted entries are recorded under `snapshot_id`. Added entries inherit their sequence numbers from the
/// manifest list, so a commit that is tried again keeps the file. One that has a data sequence number keeps that.
///
/// The header holds all of `schema`, uncompressed, which for a wide table is most of the manifest. The specification
/// asks for the table's schema there, so pass that for files that other engines scan. Java, PyIceberg and DuckDB use at
/// most the partition sources, so a schema of those will do for a manifest that they only maintain.
pub fn write_manifest(
    format_version: u8,
    schema: &Schema,
    spec: &PartitionSpec,
    content: ManifestContent,
    snapshot_id: i64,
    entries: &[ManifestEntry],
    path: impl Into<String>,
) -> Result<(Vec<u8>, ManifestFile)> {
    ManifestFile::write_with_notes(format_version, (schema, spec), content, snapshot_id, entries, path, &[])
}

impl ManifestFile {
    /// As [`write_manifest`], with further keys in the header, which other readers ignore.
    pub fn write_with_notes(
        format_version: u8,
        (schema, spec): (&Schema, &PartitionSpec),
        content: ManifestContent,
        snapshot_id: i64,
        entries: &[ManifestEntry],
        path: impl Into<String>,
        notes: &[(&str, &str)],
    ) -> Result<(Vec<u8>, ManifestFile)> {
        check_writable(format_version)?;
        let types = spec.partition_types(schema)?;
        let fields = spec.fields.iter().zip(&types);
        let fields = fields.map(|(field, kind)| avro_schema::partition_field(field.field_id, &field.name, kind));
        let mut writer = ContainerWriter::new(
            &avro_schema::manifest_entry(format_version, fields.collect::<Result<_>>()?),
            &[
                ("schema", &schema.to_json()?[..]),
                ("schema-id", schema.id().to_string().as_bytes()),
                ("partition-spec", &to_json(&spec.fields)?[..]),
                ("partition-spec-id", spec.id.to_string().as_bytes()),
                ("format-version", format_version.to_string().as_bytes()),
                ("content", if content == ManifestContent::Data { b"data" } else { b"deletes" }),
            ]
            .into_iter()
            .chain(notes.iter().map(|(key, text)| (*key, text.as_bytes())))
            .collect::<Vec<_>>(),
        );
        let mut ranges = vec![Range::default(); types.len()];
        for entry in entries {
            check_entry(entry, format_version, content)?;
            let partition = typed_partition(&entry.file, &types)?;
            ranges.iter_mut().zip(&partition).for_each(|(range, value)| range.add(value.as_ref()));
            let output = writer.record()?;
            write_history(output, entry, snapshot_id);
            write_file(output, &entry.file, format_version, |output| {
                for (value, kind) in partition.iter().zip(&types) {
                    output.optional(value.as_ref(), |output, value| write_value(output, value, kind));
                }
            });
        }
        let file = writer.finish()?;

        // Readers disagree on the order of UUIDs, so no range of them is safe for all.
        let spans_uuids =
            ranges.iter().zip(&types).any(|(range, kind)| *kind == Type::Uuid && range.lower != range.upper);
        let live = entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.sequence_number);
        let mut manifest = ManifestFile {
            path: path.into(),
            length: file.len() as u64,
            spec_id: spec.id,
            content,
            sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            min_sequence_number: live.filter(|number| *number >= 0).min().unwrap_or(UNASSIGNED_SEQUENCE_NUMBER),
            added_snapshot_id: snapshot_id,
            partitions: (!spans_uuids).then(|| ranges.into_iter().map(Range::summary).collect()),
            ..ManifestFile::default()
        };
        manifest.count(entries);
        Ok((file, manifest))
    }

    /// The value of a key in the header of the manifest `file`.
    pub fn note_in<'a>(file: &'a [u8], key: &str) -> Result<Option<&'a [u8]>> {
        Ok(Container::open(file)?.header(key))
    }
}

pub(super) fn check_writable(format_version: u8) -> Result<()> {
    match format_version {
        2 | 3 => Ok(()),
        _ => Err(unsupported!("manifests are written in format versions 2 and 3, not {format_version}")),
    }
}

fn check_entry(entry: &ManifestEntry, format_version: u8, content: ManifestContent) -> Result<()> {
    let file = &entry.file;
    let is_vector = file.content_offset.is_some();
    let fault = if (file.content == Content::Data) != (content == ManifestContent::Data) {
        "data files and delete files go in separate manifests"
    } else if entry.status != EntryStatus::Added && entry.sequence_number < 0 {
        "only an added file can inherit its sequence number"
    } else if is_vector && format_version < 3 {
        "a deletion vector needs format version 3"
    } else if is_vector && (file.content_size.is_none() || file.referenced_data_file.is_none()) {
        "a deletion vector needs its size and its data file"
    } else if file.content == Content::EqualityDeletes && file.equality_ids.is_empty() {
        "equality deletes need the ids of their columns"
    } else {
        return Ok(());
    };
    Err(invalid!("cannot list {} in a manifest: {fault}", file.path))
}

fn typed_partition(file: &DataFile, types: &[Type]) -> Result<Vec<Option<Value>>> {
    let path = &file.path;
    if file.partition.len() != types.len() {
        return Err(invalid!(
            "{path} has {} partition values, and its spec {} fields",
            file.partition.len(),
            types.len()
        ));
    }
    let cast =
        |value: &Value, kind| value.cast(kind).ok_or_else(|| invalid!("a partition value of {path} is not a {kind}"));
    file.partition
        .iter()
        .zip(types)
        .map(|(value, kind)| value.as_ref().map(|value| cast(value, kind)).transpose())
        .collect()
}

fn write_history(output: &mut Encoder, entry: &ManifestEntry, snapshot_id: i64) {
    let (status, snapshot_id, file_sequence_number) = match entry.status {
        EntryStatus::Existing => (0, entry.snapshot_id, entry.file_sequence_number),
        EntryStatus::Added => (1, snapshot_id, None),
        EntryStatus::Deleted => (2, snapshot_id, entry.file_sequence_number),
    };
    output.long(status);
    output.optional(Some(snapshot_id), Encoder::long);
    output.optional(Some(entry.sequence_number).filter(|number| *number >= 0), Encoder::long);
    output.optional(file_sequence_number, Encoder::long);
}

/// The order is that of [`avro_schema::manifest_entry`].
fn write_file(output: &mut Encoder, file: &DataFile, format_version: u8, write_partition: impl FnOnce(&mut Encoder)) {
    output.long(match file.content {
        Content::Data => 0,
        Content::PositionDeletes => 1,
        Content::EqualityDeletes => 2,
    });
    output.bytes(&file.path);
    output.bytes(file.format.name());
    write_partition(output);
    output.count(file.record_count);
    output.count(file.file_size);
    write_metric(output, file, |column| column.size, Encoder::count);
    write_metric(output, file, |column| column.values, Encoder::count);
    write_metric(output, file, |column| column.nulls, Encoder::count);
    write_metric(output, file, |column| column.nans, Encoder::count);
    write_metric(output, file, |column| column.lower.as_ref(), Encoder::bytes);
    write_metric(output, file, |column| column.upper.as_ref(), Encoder::bytes);
    output.optional(file.key_metadata.as_ref(), Encoder::bytes);
    output.optional_list(file.split_offsets.iter().copied(), Encoder::long);
    output.optional_list(file.equality_ids.iter().copied(), Encoder::long);
    output.optional(file.sort_order_id, Encoder::long);
    output.optional(file.referenced_data_file.as_ref(), Encoder::bytes);
    if format_version >= 3 {
        output.optional(file.first_row_id.filter(|_| file.content == Content::Data), Encoder::long);
        output.optional(file.content_offset, Encoder::count);
        output.optional(file.content_size, Encoder::count);
    }
}

fn write_metric<'a, T: Copy>(
    output: &mut Encoder,
    file: &'a DataFile,
    metric: impl Fn(&'a ColumnMetrics) -> Option<T>,
    write: impl Fn(&mut Encoder, T),
) {
    let present = file.metrics.iter().filter_map(|column| Some((column.field_id, metric(column)?)));
    // PyIceberg's `inspect.entries` fails on a null where it takes an empty map.
    output.optional(Some(Vec::from_iter(present)), |output, present| {
        output.list(&present, |output, (field_id, value)| {
            output.long(*field_id);
            write(output, *value);
        })
    });
}

/// The values of one partition field so far.
#[derive(Clone, Default)]
struct Range {
    has_null: bool,
    has_nan: bool,
    lower: Option<Value>,
    upper: Option<Value>,
}

impl Range {
    fn add(&mut self, value: Option<&Value>) {
        match value {
            None => self.has_null = true,
            Some(value) if value.is_nan() => self.has_nan = true,
            Some(value) => {
                for (bound, beyond) in [(&mut self.lower, Ordering::Less), (&mut self.upper, Ordering::Greater)] {
                    if bound.as_ref().is_none_or(|bound| value.compare(bound) == Some(beyond)) {
                        *bound = Some(value.clone());
                    }
                }
            }
        }
    }

    fn summary(self) -> FieldSummary {
        let encode = |bound: Option<Value>| bound.map(|value| Bytes::from(value.to_bytes()));
        let (lower, upper) = (encode(self.lower), encode(self.upper));
        FieldSummary { contains_null: self.has_null, contains_nan: Some(self.has_nan), lower, upper }
    }
}
