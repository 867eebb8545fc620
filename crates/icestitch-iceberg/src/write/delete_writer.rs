//! Writes deleted positions: as position delete files on format 2, and as deletion vectors on format 3.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use icestitch_derived::Staging;
use icestitch_metadata::{Content, DataFile, FileFormat};
use icestitch_scan::blob::CREATED_BY;
use icestitch_scan::{Column, Error, InFile, ReadContext, Result, delete_columns};
use puffin_format::DeletionVector;
use roaring::RoaringTreemap;

use super::ParquetFile;
use crate::locations::Locations;
use crate::version::{View, writer_options};

const BATCH_ROWS: usize = 8192;

/// The delete files that remove the given positions. On format 3, each set must be all that is deleted from its data file.
pub fn replace_deletes(view: &View, staging: &Staging, dead: &[(&DataFile, RoaringTreemap)]) -> Result<Vec<DataFile>> {
    let written = match view.metadata().format_version() {
        _ if dead.is_empty() => Vec::new(),
        2 => view.readers().map(dead, |(file, positions)| write_positions(view, staging, file, positions))?,
        _ => write_vectors(view, staging, dead)?,
    };
    let aimed = written.into_iter().zip(dead).map(|(deletes, (file, _))| DataFile {
        content: Content::PositionDeletes,
        spec_id: file.spec_id,
        partition: file.partition.clone(),
        referenced_data_file: Some(file.path.clone()),
        ..deletes
    });
    Ok(aimed.collect())
}

fn write_positions(view: &View, staging: &Staging, file: &DataFile, positions: &RoaringTreemap) -> Result<DataFile> {
    let path = Locations::of(view.metadata()).base_file("", 0, "-deletes");
    // Engines match a delete file to its data file by the bounds of the path, so those must be whole.
    let options = writer_options(view.metadata()).full_bounds(true);
    let mut out = ParquetFile::create(view, staging, path, Column::schema(&delete_columns()?), options)?;
    let most_rows = BATCH_ROWS.min(positions.len() as usize);
    let mut positions = positions.iter().map(u64::cast_signed).peekable();
    let paths = StringArray::from_iter_values(std::iter::repeat_n(&file.path, most_rows));
    while positions.peek().is_some() {
        let positions = Int64Array::from(positions.by_ref().take(BATCH_ROWS).collect::<Vec<_>>());
        let rows = positions.len();

        out.write(vec![Arc::new(paths.slice(0, rows)), Arc::new(positions)], rows as u64)?;
    }
    out.finish()
}

fn write_vectors(view: &View, staging: &Staging, dead: &[(&DataFile, RoaringTreemap)]) -> Result<Vec<DataFile>> {
    let path = staging.add(Locations::of(view.metadata()).puffin());
    let mut writer = puffin_format::Writer::new(view.storage().create(&path)?);
    writer.set_property("created-by", CREATED_BY);
    for (file, positions) in dead {
        let vector = DeletionVector::from(positions.clone());
        writer.add_blob(vector.new_blob(&file.path), &vector.encode().map_err(Error::internal)?).in_file(&path)?;
    }
    let finished = writer.finish().in_file(&path)?;
    finished.sink.finish()?;
    let described = finished.blobs.iter().zip(dead).map(|(blob, (_, positions))| DataFile {
        path: path.clone(),
        format: FileFormat::Puffin,
        record_count: positions.len(),
        file_size: finished.file_size,
        content_offset: Some(blob.offset()),
        content_size: Some(blob.length()),
        ..DataFile::default()
    });
    Ok(described.collect())
}
