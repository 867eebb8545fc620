//! Replays the fuzzer's corpus. The seeds are of format version 1, and must always be accepted.

use std::fs;
use std::path::Path;

use crate::invariants;

#[test]
fn the_corpus_replays() {
    // The folder holds links into `fuzz/corpus`, whose files `cargo package` copies.
    let corpora = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus");
    for (name, check) in
        [("centroid_index", invariants::centroid_index as fn(&[u8]) -> bool), ("tree", invariants::tree)]
    {
        let mut seeds = 0;
        for entry in fs::read_dir(corpora.join(name)).unwrap().map(Result::unwrap) {
            let accepted = check(&fs::read(entry.path()).unwrap());
            if entry.file_name().to_string_lossy().starts_with("seed-") {
                assert!(accepted, "{entry:?}");
                seeds += 1;
            }
        }
        assert!(seeds > 0, "{name}");
    }
}
