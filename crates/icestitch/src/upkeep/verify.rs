//! Reads every file that a version needs, and checks every checksum in it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use icestitch_iceberg::copies::readable_path;
use icestitch_iceberg::{Handle, Layout, View, ViewReader, read_entries, read_list, spared_bundles};
use icestitch_lake::LakeView;
use icestitch_metadata::{DataFile, FileFormat, ManifestFile, MetricsFilter};
use icestitch_scan::blob::{expand, read_footer};
use icestitch_scan::{
    Column, Columns, Error, InFile, Progress, ReadContext, Result, SourceMap, file_name, is_puffin, open_parquet,
};
use icestitch_storage::File;
use serde::Serialize;

use crate::rows::repeated_keys;

/// What [`Table::verify`](crate::Table::verify) checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The version.
    pub version: i64,
    /// The number of its manifests, and of the files that they list.
    pub files: u64,
    /// Their total size.
    pub bytes: u64,
    /// The live rows whose key an earlier row has too. Only another engine can add those.
    pub repeated_keys: u64,
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {} is sound: {} files of {} bytes were checked", self.version, self.files, self.bytes)?;
        if self.repeated_keys > 0 {
            write!(f, ", but a key is repeated in {} of its rows", self.repeated_keys)
        } else {
            Ok(())
        }
    }
}

pub(crate) fn verify(table: &Handle) -> Result<Verified> {
    let cached = table.view()?;
    let view = Arc::new(cached.reopened(cached.storage().uncached()));
    view.root()?;
    let main = view.main_id().and_then(|id| view.metadata().snapshot(id));
    let mut manifests = BTreeMap::new();
    for snapshot in main.into_iter().chain(view.side().map(|side| &side.snapshot)) {
        manifests.extend(read_list(&view, snapshot)?.into_iter().map(|manifest| (manifest.path.clone(), manifest)));
    }
    let manifests: Vec<ManifestFile> = manifests.into_values().collect();
    let files = view.readers().map(&manifests, |manifest| needed_files(&view, manifest))?;
    let files: BTreeMap<String, DataFile> = files.into_iter().flatten().map(|file| (file.path.clone(), file)).collect();
    let mut files: Vec<DataFile> = files.into_values().collect();
    files.extend(view.lake().map(|lake| files_of_lake(&view, lake)).transpose()?.unwrap_or_default());

    let bytes = files.iter().map(|file| file.file_size).sum::<u64>();
    let progress = Progress::start(table.observer(), "verify", Some(files.len() as u64));
    let faults = view.readers().map(&files, |file| {
        progress.advance(1)?;
        match check_file(&view, file) {
            Err(Error::Corrupt { file, cause }) => Ok(Some((file, cause))),
            outcome => outcome.map(|()| None),
        }
    })?;
    report(faults.into_iter().flatten().collect())?;
    check_references(&view)?;
    let repeats = repeated_keys(&view)?.map_or(0, |(count, key)| {
        table.observer().warn(&format!(
            "a key is repeated in {count} of the rows, such as {key}; delete them, and append one for each key"
        ));
        count
    });
    let listed = manifests.iter().map(|manifest| manifest.length).sum::<u64>();
    Ok(Verified {
        version: view.version(),
        files: (files.len() + manifests.len()) as u64,
        bytes: bytes + listed,
        repeated_keys: repeats,
    })
}

/// The data files and our own. The size of one that is missing is left for its check to report.
fn files_of_lake(view: &View, lake: &LakeView) -> Result<Vec<DataFile>> {
    let paths: Vec<String> = view.files()?.iter().map(|file| file.path().to_owned()).chain(lake.own_files()?).collect();
    view.readers().map(&paths, |path| {
        let file_size = view.storage().open(path).and_then(|file| file.tail(1)).map_or(0, |(_, size)| size);
        Ok(DataFile { path: path.clone(), file_size, ..DataFile::default() })
    })
}

/// The files of a manifest that the version needs, each at the place where it is read.
fn needed_files(view: &View, manifest: &ManifestFile) -> Result<Vec<DataFile>> {
    let root = view.root()?;
    let spared: Vec<_> = spared_bundles(root)?.iter().filter_map(|bundle| root.bundles.get(bundle)).collect();
    let is_spared = |position: usize| {
        let mut here = spared.iter().filter(|listing| listing.manifest == file_name(&manifest.path));
        here.any(|listing| position.checked_sub(listing.first).is_some_and(|offset| offset < listing.count))
    };
    let entries = read_entries(view, manifest, MetricsFilter::None)?.into_iter().enumerate();
    let files = entries.filter(|(position, _)| !is_spared(*position)).map(|(_, entry)| match entry.file {
        deletes if deletes.format == FileFormat::Puffin => deletes,
        file => DataFile { path: readable_path(view.metadata(), file.path), ..file },
    });
    Ok(files.collect())
}

/// Checks a column file or a Puffin file of ours, which should have `size` bytes.
pub(crate) fn check_side_file(view: &View, path: &str, size: u64) -> Result<()> {
    match view.storage().open(path)?.tail(1)?.1 {
        found if found == size => check_file(view, &DataFile { path: path.to_owned(), ..DataFile::default() }),
        found => Err(Error::corrupt(path, format!("it has {found} bytes where the table expects {size}"))),
    }
}

fn report(faults: Vec<(String, String)>) -> Result<()> {
    const LISTED: usize = 10;
    let mut faults = faults.into_iter();
    let Some((file, mut cause)) = faults.next() else { return Ok(()) };
    if faults.len() > 0 {
        cause += &format!(". {} more files are damaged or missing", faults.len());
        cause += &format!(": {}", faults.take(LISTED).map(|(file, _)| file).collect::<Vec<_>>().join(", "));
    }
    Err(Error::Corrupt { file, cause })
}

fn check_file(view: &View, file: &DataFile) -> Result<()> {
    let path = &file.path;
    // Side manifests call every file Parquet.
    if file.format == FileFormat::Puffin || is_puffin(path) {
        return check_puffin(&view.storage().open(path)?);
    }
    if file.format != FileFormat::Parquet {
        return Err(Error::Unsupported(format!(
            "{path} is in the {} format, which icestitch cannot check",
            file.format
        )));
    }
    open_parquet(view.storage(), path)?.verify().in_file(path)
}

fn check_puffin(file: &File) -> Result<()> {
    for blob in read_footer(file, file.tail(1)?.1)?.blobs() {
        match blob.property("content-crc32").filter(|_| blob.compression_codec().is_none()) {
            Some(expected) if expected != checksum(file, blob.range())? => {
                return Err(Error::corrupt(
                    file.location(),
                    format!("the blob at byte {} fails its checksum", blob.offset()),
                ));
            }
            Some(_) => {}
            None => drop(expand(blob, &file.read(blob.range())?).in_file(file.location())?),
        }
    }
    Ok(())
}

/// Goes piece by piece, since an index can be larger than memory.
fn checksum(file: &File, range: Range<u64>) -> Result<String> {
    const PIECE: u64 = 16 << 20;
    let mut hasher = crc32fast::Hasher::new();
    for start in range.clone().step_by(PIECE as usize) {
        hasher.update(&file.read(start..range.end.min(start + PIECE))?);
    }
    Ok(format!("{:08x}", hasher.finalize()))
}

/// Checks that the files fit together: every delete applies, and every column is where the root says.
fn check_references(view: &Arc<View>) -> Result<()> {
    let columns = view.all_columns()?;
    let layout = Layout::new(view, &columns.iter().map(Column::id).collect())?;
    let checked = view.readers().map(view.files()?, |file| {
        let reader = ViewReader::new(view, file);
        reader.base()?;
        reader.live()?;
        reader.bind(&layout.sources(file, &columns)).map(drop)
    });
    checked.map(drop)
}
