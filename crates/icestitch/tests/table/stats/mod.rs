//! Statistics, Bloom filters and users' blobs.

mod analyze;
mod blobs;
mod bloom;
mod estimates;
mod listed;
#[path = "../../../examples/moments.rs"]
mod moments;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use icestitch::{Observer, Table};

use crate::support::Warehouse;

#[derive(Default)]
pub struct Warnings(pub Mutex<Vec<String>>);

impl Observer for Warnings {
    fn warn(&self, message: &str) {
        self.0.lock().unwrap().push(message.to_owned());
    }
}

/// A new handle on the table, and a way to take the warnings that it has given.
fn watched(warehouse: &Warehouse) -> (Table, impl Fn() -> String + use<>) {
    let warnings = Arc::new(Warnings::default());
    let table = warehouse.catalog.table(crate::support::NAME).unwrap().with_observer(warnings.clone());
    (table, move || std::mem::take(&mut *warnings.0.lock().unwrap()).join("\n"))
}

fn names<const N: usize>(names: [&str; N]) -> Vec<String> {
    names.map(String::from).into()
}

/// The Puffin files that hold a blob of this type.
fn files_with(warehouse: &Warehouse, blob_type: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| {
        let footer = puffin_format::Footer::parse(&std::fs::read(path).unwrap());
        footer.is_ok_and(|footer| footer.blobs().iter().any(|blob| blob.blob_type() == blob_type))
    };
    warehouse.files().into_iter().filter(holds).collect()
}

/// Changes one byte in every 64 of each blob of this type.
fn damage(warehouse: &Warehouse, blob_type: &str) {
    let files = files_with(warehouse, blob_type);
    assert!(!files.is_empty());
    for path in files {
        let mut bytes = std::fs::read(&path).unwrap();
        for blob in puffin_format::Footer::parse(&bytes).unwrap().blobs() {
            blob.range().step_by(64).for_each(|at| bytes[at as usize] ^= 0x10);
        }
        std::fs::write(path, bytes).unwrap();
    }
}

/// Changes one byte of the first blob in a Puffin file.
fn damage_first_blob(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    let start = puffin_format::Footer::parse(&bytes).unwrap().blobs()[0].range().start;
    bytes[start as usize] ^= 0x10;
    std::fs::write(path, bytes).unwrap();
}

/// Runs `work` with every Parquet file that exists now out of reach.
fn without_data_files<T>(warehouse: &Warehouse, work: impl FnOnce() -> T) -> T {
    hiding(&warehouse.files(), work)
}

fn hiding<T>(files: &[PathBuf], work: impl FnOnce() -> T) -> T {
    let data = || files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "parquet"));
    data().for_each(|path| std::fs::rename(path, path.with_extension("hidden")).unwrap());
    let result = work();
    data().for_each(|path| std::fs::rename(path.with_extension("hidden"), path).unwrap());
    result
}

fn all_fresh(table: &Table) -> bool {
    table.artifacts().unwrap().iter().all(|artifact| artifact.fresh)
}

#[test]
fn a_program_adds_its_own_kind() {
    let folder = tempfile::tempdir().unwrap();
    let expected = [
        "built: mean 499.5, variance 83333, 0 stale files",
        "appended: mean 599.5, variance 120000, 2 stale files",
        "refreshed from 200 rows: mean 599.5, variance 120000, 0 stale files",
    ];
    assert_eq!(moments::run(folder.path().to_str().unwrap()).unwrap(), expected);
}
