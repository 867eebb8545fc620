//! A small table with every kind of file that format version 1 has. Every later release must read it, unchanged.

use std::collections::BTreeMap;

use icestitch::{Family, FamilyMode, IndexKind, IndexOptions, Queries, Table};

use crate::foreign::Engine;
use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/version-1");
const ROWS: i64 = 300;

/// How it was made. It runs too, so that the same checks hold for what this release writes.
pub fn make(warehouse: &Warehouse) -> Table {
    let table = warehouse.counting(ROWS, files_of(200).format_version(3));
    let vector = "cast(make_array(id, id % 7, id % 13, 1) as float[])";
    table.update().set("y", "x + 1000").set("secret", "-x").set("v", vector).set("w", vector).execute().unwrap();
    table.set_family("hidden", Family::new(["secret"]).mode(FamilyMode::Exclusive)).unwrap();
    table.set_family("hot", Family::new(["id"])).unwrap();
    table.derive("z", "y * 2").execute().unwrap();
    table.create_index("v", IndexOptions::default()).unwrap();
    table.create_index("w", IndexOptions::default().kind(IndexKind::Centroid)).unwrap();
    table.analyze(Some(&["x".to_owned()])).unwrap();
    table.create_bloom_filter("y").unwrap();
    table.put_blob("note", b"kept", &[], BTreeMap::new()).unwrap();
    table.create_index("id", IndexOptions::default().kind(IndexKind::Btree)).unwrap();
    table.unpublish(&["x"]).unwrap();
    table.delete("id = 5").unwrap();
    table.tag("tagged", None).unwrap();
    table.update().set("y", "7").filter("id = 0").execute().unwrap();
    Engine::new(warehouse).append(&counting(ROWS..ROWS + 1));
    table.expire(crate::upkeep::everything_old()).unwrap();
    table
}

pub fn check(table: &Table) {
    let ids = || (0..ROWS).filter(|id| *id != 5);
    let y = |id: i64| if id == 0 { 7 } else { id + 1000 };
    let with_appended = |values: Vec<i64>| [some(values), vec![None]].concat();
    assert_eq!(column_by_id(table, "id"), some(ids().chain([ROWS])));
    assert_eq!(column_by_id(table, "y"), with_appended(ids().map(y).collect()));
    assert_eq!(column_by_id(table, "z"), with_appended(ids().map(|id| y(id) * 2).collect()));
    assert_eq!(column_by_id(table, "secret"), with_appended(ids().map(|id| -id).collect()));
    assert_eq!(column_by_id(&table.at("tagged").unwrap(), "z"), some(ids().map(|id| (id + 1000) * 2)));
    assert_eq!(column_where(table, "id", "y = 1250"), some([250]));
    assert_eq!(column_where(table, "y", "id = 17"), some([1017]));
    assert!(
        table.distinct_count("x").unwrap().abs_diff(300) < 5
            && table.estimate_rows("x < 100").unwrap().abs_diff(100) < 10
    );
    assert_eq!((&table.get_blob("note").unwrap()[..], table.families().unwrap().len()), (&b"kept"[..], 2));
    for vectors in ["v", "w"] {
        let search = table.search(vectors, Queries::one(vec![42.0, 0.0, 3.0, 1.0]).unwrap()).k(1).select(["id"]);
        assert_eq!(numbers(&search.execute().unwrap()["id"]), some([42]));
    }
    assert!(table.artifacts().unwrap().iter().all(|artifact| artifact.problem.is_none()));
    table.verify().unwrap();
}

#[test]
fn the_table_of_version_1_reads() {
    check(&Table::open(FOLDER, BTreeMap::new()).unwrap());
}

/// The same table after `repair` and `analyze`, without the Puffin files of its metadata folder.
#[test]
fn the_table_with_copied_puffin_files_reads() {
    check(&Table::open(&format!("{FOLDER}-copied"), BTreeMap::new()).unwrap());
}

/// The same table with version 2 of its recipes, and its Puffin files in the data folder.
#[test]
fn the_table_of_version_2_reads() {
    check(&Table::open(&FOLDER.replace("version-1", "version-2"), BTreeMap::new()).unwrap());
}

/// The same table with private columns, one of which was published before.
#[test]
fn the_table_with_private_columns_reads() {
    let table = Table::open(&FOLDER.replace("version-1", "private-columns"), BTreeMap::new()).unwrap();
    check(&table);
    assert_eq!(table.private_columns().unwrap(), ["x", "y", "secret", "v", "w", "z"]);
}

/// The same table with a sparse column file and a scalar index.
#[test]
fn the_table_with_a_sparse_file_reads() {
    let table = Table::open(&FOLDER.replace("version-1", "sparse"), BTreeMap::new()).unwrap();
    check(&table);
    assert!(table.indexes().unwrap().iter().any(|index| index.kind == IndexKind::Btree && index.rows == 299));
}

/// The same table with a tree as the index of `w`. One that no longer reads would be scanned around.
#[test]
fn the_table_with_a_tree_reads() {
    let table = Table::open(&FOLDER.replace("version-1", "tree"), BTreeMap::new()).unwrap();
    check(&table);
    let search = table.search("w", Queries::one(vec![42.0, 0.0, 3.0, 1.0]).unwrap());
    assert_eq!(search.explain().unwrap().steps[0].method, icestitch::SearchMethod::Lists);
}

/// Four rows, of which the last is deleted. An index that no longer reads would be scanned around, with a warning.
#[test]
fn the_table_with_a_text_index_reads() {
    let table = Table::open(&FOLDER.replace("version-1", "text-index"), BTreeMap::new()).unwrap();
    let warnings = std::sync::Arc::new(crate::stats::Warnings::default());
    let search = table.with_observer(warnings.clone()).search_text("body", "wool coat").select(["id"]);
    assert_eq!(numbers(&search.clone().execute().unwrap()["id"]), some([0, 1, 2]));
    assert_eq!(numbers(&search.matching(icestitch::TextMatch::Phrase).execute().unwrap()["id"]), some([0]));
    assert!(warnings.0.lock().unwrap().is_empty() && table.indexes().unwrap()[0].rows == 3);
}

/// With `ICESTITCH_GOLDEN=FOLDER`, the table is copied there, to be committed when a format gets a new version.
#[test]
fn the_same_table_from_this_release_reads() {
    let warehouse = Warehouse::new();
    let table = make(&warehouse);
    check(&table);
    let Some(target) = std::env::var_os("ICESTITCH_GOLDEN") else { return };
    let home = icestitch::storage::normalize(table.metadata().unwrap().location());
    let is_needed = |file: &std::path::PathBuf| {
        file.extension().unwrap() != "json" || table.metadata_location().unwrap().ends_with(file.to_str().unwrap())
    };
    for file in warehouse.files().into_iter().filter(is_needed) {
        let copy = std::path::Path::new(&target).join(file.strip_prefix(&home).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
}
