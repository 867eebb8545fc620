//! The actions of the log that a reader needs, from commits and from checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::json::LineDelimitedWriter;
use icestitch_scan::{Error, InFile, Result, open_parquet};
use icestitch_storage::Storage;
use serde::Deserialize;
use update_file::Selection;

use crate::deletion_vector::Descriptor;

const ROWS_AT_ONCE: usize = 4096;
const ACTIONS: [&str; 4] = ["add", "metaData", "protocol", "sidecar"];
/// Typed copies of other members, and what only writers need.
const UNUSED: [&str; 3] = ["stats_parsed", "partitionValues_parsed", "tags"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Action {
    pub(crate) add: Option<FileAction>,
    pub(crate) remove: Option<FileAction>,
    pub(crate) sidecar: Option<FileAction>,
    pub(crate) meta_data: Option<Metadata>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) commit_info: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FileAction {
    path: String,
    pub(crate) partition_values: Option<BTreeMap<String, Option<String>>>,
    pub(crate) modification_time: Option<i64>,
    pub(crate) stats: Option<String>,
    pub(crate) deletion_vector: Option<Descriptor>,
}

/// The place that a path of the log names. It is a URI, and may be relative to `folder`.
pub(crate) fn resolve(folder: &str, uri: &str) -> String {
    let path = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
    let has_scheme =
        uri.split_once(":/").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    if has_scheme || uri.starts_with('/') { path.into_owned() } else { format!("{folder}/{path}") }
}

impl FileAction {
    pub(crate) fn path_in(&self, folder: &str) -> String {
        resolve(folder, &self.path)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) id: String,
    pub(crate) schema_string: String,
    #[serde(default)]
    pub(crate) partition_columns: Vec<String>,
    #[serde(default)]
    pub(crate) configuration: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    pub(crate) min_reader_version: u32,
    pub(crate) reader_features: Option<Vec<String>>,
}

/// One action to a line.
pub(crate) fn parse(lines: &[u8], path: &str) -> Result<Vec<Action>> {
    serde_json::Deserializer::from_slice(lines)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| Error::corrupt(path, error))
}

/// The actions of one file of a checkpoint.
pub(crate) fn of_checkpoint(storage: &Storage, path: &str) -> Result<Vec<Action>> {
    if path.ends_with(".json") {
        return parse(&storage.read(path)?, path);
    }
    let (reader, mut actions) = (open_parquet(storage, path)?, Vec::new());
    for column in reader.columns() {
        let name = reader.field(column).in_file(path)?.name().clone();
        if !ACTIONS.contains(&name.as_str()) {
            continue;
        }
        for mut cursor in reader.read(&[column], &Selection { rows: 0..reader.rows(), mask: None }).in_file(path)? {
            while cursor.remaining() > 0 {
                let values = cursor.next(ROWS_AT_ONCE.min(cursor.remaining() as usize)).in_file(path)?;
                actions.extend(parse(&as_json(&name, &values).map_err(|error| Error::corrupt(path, error))?, path)?);
            }
        }
    }
    Ok(actions)
}

/// The rows that hold an action, in the form that commits have.
fn as_json(name: &str, values: &ArrayRef) -> Result<Vec<u8>, arrow::error::ArrowError> {
    let values = arrow::compute::filter(values, &arrow::compute::is_not_null(values)?)?;
    let values =
        values.as_struct_opt().ok_or_else(|| arrow::error::ArrowError::SchemaError(format!("{name} is no struct")))?;
    let members = values.fields().iter().cloned().zip(values.columns().iter().cloned());
    let used =
        StructArray::from(members.filter(|(field, _)| !UNUSED.contains(&field.name().as_str())).collect::<Vec<_>>());
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(&RecordBatch::try_from_iter([(name, Arc::new(used) as ArrayRef)])?)?;
    writer.finish().map(|()| writer.into_inner())
}
