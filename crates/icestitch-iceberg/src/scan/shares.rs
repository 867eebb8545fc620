//! A scan in shares of its base files, for processes that each read some of them.

use std::ops::Range;
use std::sync::Arc;

use icestitch_scan::{Column, Error, Result, WINDOW_BYTES};
use serde::{Deserialize, Serialize};

use super::{Batches, Scan};
use crate::version::MainFile;

/// A base file that a [`Scan`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanFile {
    /// Its place in scan order among all the files of the version, which is the same in every process.
    pub number: usize,
    /// Its rows, with those that are deleted or fail the filter.
    pub rows: u64,
}

/// A base file, or a range of its positions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanPart {
    /// Its [number](ScanFile::number).
    pub file: usize,
    /// `None` stands for all.
    pub positions: Option<Range<u64>>,
}

impl Scan {
    /// What opens the scan's version in another process, even once its metadata file is deleted. See `Table::at_metadata`.
    pub fn address(&self) -> String {
        self.view.address()
    }

    /// The metadata file that the scan was made from.
    pub fn metadata_location(&self) -> &str {
        &self.view.table().metadata_location
    }

    /// The base files that may hold a row of the scan, in scan order.
    pub fn files(&self) -> Result<Vec<ScanFile>> {
        let describe = |file: &Arc<MainFile>| {
            let number = self
                .view
                .file_number(&file.key)?
                .ok_or_else(|| Error::internal("a scan chose a file that its version lacks"))?;
            Ok(ScanFile { number, rows: file.rows() })
        };
        self.selector(&self.columns()?)?.files()?.iter().map(describe).collect()
    }

    /// Where the base file with this [number](ScanFile::number) lies.
    pub fn path_of(&self, file: usize) -> Result<&str> {
        Ok(self.view.numbered_file(file)?.path())
    }

    /// Streams the scan's rows in the [files](Self::files) with these numbers. A limit counts for each call.
    pub fn batches_in(&self, files: &[usize]) -> Result<Batches> {
        self.batches_of_parts(&files.iter().map(|file| ScanPart { file: *file, positions: None }).collect::<Vec<_>>())
    }

    /// The same for parts of files, to which it seeks straight. Each batch has rows of one file.
    pub fn batches_of_parts(&self, parts: &[ScanPart]) -> Result<Batches> {
        let part = |part: &ScanPart| Ok((Arc::clone(self.view.numbered_file(part.file)?), part.positions.clone()));
        let (columns, files): (_, Vec<_>) = (self.columns()?, parts.iter().map(part).collect::<Result<_>>()?);
        let selector = self.selector(&columns)?;
        selector.layout.compute_windows(&files.iter().map(|(file, _)| Arc::clone(file)).collect::<Vec<_>>())?;
        Ok(self.stream(selector, columns, files, WINDOW_BYTES))
    }

    /// Adds a last column `_icestitch_row`, with the [number](ScanFile::number) of each row's file, and in the low 32 bits its position.
    pub fn with_addresses(self) -> Result<Self> {
        let columns = self.columns()?.into_iter().chain([Column::address()?]).collect();
        Ok(self.with_columns(columns))
    }
}
