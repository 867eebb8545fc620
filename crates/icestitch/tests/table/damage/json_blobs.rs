//! Finds the JSON blobs of a table that the fuzzer mutates. The writer of the seeds includes this file.

use std::fs;
use std::path::{Path, PathBuf};

use puffin_format::Footer;

/// Each fuzz target, and the type of the blob that is its input.
pub const TARGETS: [(&str, &str); 3] =
    [("root", "icestitch-root-v1"), ("column_set", "icestitch-column-set-v1"), ("routing", "ann-routing-v1")];

/// The newest Puffin file that holds a blob of this type, and the blob's content. A later format wins a tie.
pub fn newest(table: &Path, blob_type: &str) -> (PathBuf, Vec<u8>) {
    let folders = ["metadata", "data/icestitch-puffin"].into_iter().flat_map(|name| fs::read_dir(table.join(name)));
    let files = folders.flatten().map(|entry| entry.unwrap().path());
    let found = files.filter_map(|path| {
        let file = fs::read(&path).unwrap();
        let footer = Footer::parse(&file).ok()?;
        let blob = footer.blobs().iter().find(|blob| blob.blob_type() == blob_type)?;
        let content = blob.decode(&file[blob.range().start as usize..blob.range().end as usize]).unwrap().into_owned();
        let format = serde_json::from_slice::<serde_json::Value>(&content).unwrap()["format-version"].as_u64();
        Some(((blob.sequence_number(), format), path, content))
    });
    found.max().map(|(_, path, content)| (path, content)).unwrap()
}
