//! Refreshes, races, damage and distributed work.

use icestitch::SearchMethod::{Exact, Graph};
use icestitch::{Error, IndexOptions, Queries, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::model::{FULL_EFFORT, Model, vectors};
use crate::support::{NAME, files_of};

pub(super) fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

/// Its shards, and its live, dead and unindexed rows.
pub(super) fn standing(table: &Table) -> (usize, u64, u64, u64) {
    let index = table.indexes().unwrap().remove(0);
    (index.shards, index.rows, index.dead_rows, index.unindexed_rows)
}

#[test]
fn a_refresh_builds_only_what_is_new_or_worn() {
    let mut model = Model::indexed(2000, 8, files_of(500));
    let built = model.table.version().unwrap();
    assert_eq!(model.table.refresh_index("emb").unwrap().commit.version, built);

    model.append(vectors(2000..2300, 8));
    model.delete(0..100);
    assert_eq!(standing(&model.table), (1, 1900, 100, 300));
    assert!(!model.table.artifacts().unwrap()[0].fresh);
    assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 300);
    assert_eq!(standing(&model.table), (2, 2200, 100, 0));
    assert!(model.table.artifacts().unwrap()[0].fresh);
    model.check();

    model.delete(100..400);
    assert_eq!(model.table.refresh_artifacts(&[]).unwrap().rows, 1600);
    assert_eq!(standing(&model.table), (2, 1900, 0, 0));
    model.check();

    model.table = model.table.at(built).unwrap();
    model.vectors = vectors(0..2000, 8);
    assert_eq!(model.methods(&model.search(&model.queries(1))), [(Graph, 2000)]);
    model.check();
}

#[test]
fn unchanged_vectors_of_an_updated_file_keep_their_shard() {
    let mut model = Model::indexed(2000, 8, files_of(1000));
    model.reverse(0..50);
    assert_eq!(model.methods(&model.search(&model.queries(1))), [(Graph, 1000), (Exact, 1000)]);
    model.check();
    let refreshed = model.table.refresh_index("emb").unwrap();
    assert_eq!((refreshed.remapped, refreshed.indexed), (950, 50));
    model.check();
}

#[test]
fn rows_that_are_written_again_in_another_order_are_found_by_their_vectors() {
    let mut model = Model::indexed(1000, 8, files_of(400));
    let moved = model.vectors.values().rev().cloned();
    let moved = (1000..).zip(moved).collect();
    model.delete(0..1000);
    model.append(moved);
    let refreshed = model.table.refresh_index("emb").unwrap();
    assert_eq!((refreshed.remapped, refreshed.indexed), (1000, 0));
    model.check();
}

#[test]
fn a_column_that_gets_vectors_of_another_length_gets_a_new_index() {
    let mut model = Model::indexed(400, 8, files_of(300));
    model.table.update().set("emb", "array_slice(emb, 1, 3)").execute().unwrap();
    model.vectors.values_mut().flatten().for_each(|vector| vector.truncate(3));
    model.dimension = 3;
    model.check();
    model.table.refresh_index("emb").unwrap();
    assert_eq!(model.table.indexes().unwrap()[0].dimension, 3);
    model.check();
}

#[test]
fn a_build_lands_after_other_writes() {
    let mut model = Model::new(vectors(0..1500, 8), 8, files_of(500));
    let plan = model.table.plan_index("emb", IndexOptions::default()).unwrap();
    model.append(vectors(1500..1600, 8));
    model.delete(0..40);
    model.reverse(600..700);
    let worker = model.warehouse.catalog.table(NAME).unwrap();
    let run = |task| through_json(&worker.run_index_task(&through_json(task)).unwrap());
    assert!(matches!(plan.commit(Vec::new()), Err(Error::Input(_))));
    plan.commit(plan.tasks().iter().map(run).collect()).unwrap();
    assert_eq!(standing(&model.table), (1, 960, 540, 600));
    model.check();
}

#[test]
fn an_older_refresh_brings_back_neither_a_dropped_index_nor_a_replaced_one() {
    let mut model = Model::indexed(300, 4, files_of(300));
    model.append(vectors(300..400, 4));
    let [first, second] = [(); 2].map(|()| model.table.plan_index_refresh("emb").unwrap());
    model.table.drop_index("emb").unwrap();
    let files = model.warehouse.files();
    assert_eq!(first.execute().unwrap().indexed, 0);
    assert!(model.table.indexes().unwrap().is_empty());
    assert_eq!(model.warehouse.files(), files);

    model.table.create_index("emb", IndexOptions::default().seed(7)).unwrap();
    second.execute().unwrap();
    assert_eq!(model.table.artifacts().unwrap()[0].properties["seed"], "7");
    model.check();
}

#[test]
fn an_index_follows_a_rename_and_goes_with_its_column() {
    let model = Model::indexed(300, 4, files_of(300));
    model.table.rename_column("emb", "v").unwrap();
    assert_eq!(model.table.indexes().unwrap()[0].column, "v");
    let late = model.table.plan_index("v", IndexOptions::default()).unwrap();
    model.table.drop_columns(&["v"]).unwrap();
    assert!(matches!(late.execute(), Err(Error::Conflict(_))));
    assert!(model.table.artifacts().unwrap().is_empty());
}

#[test]
fn a_damaged_or_missing_index_warns_and_scans() {
    let mut model = Model::new(vectors(0..1000, 8), 8, files_of(400));
    let before = model.warehouse.files();
    model.table.create_index("emb", IndexOptions::default()).unwrap();
    let holds = |path: &std::path::Path, blob_type: &str| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(&format!("\"type\":\"{blob_type}\""))
    };
    let new: Vec<_> = model.warehouse.files().into_iter().filter(|file| !before.contains(file)).collect();
    for blob_type in ["ann-vamana-graph-v1", "ann-routing-v1"] {
        let path = new.iter().find(|path| holds(path, blob_type)).unwrap();
        let sound = std::fs::read(path).unwrap();
        let mut flipped = sound.clone();
        flipped.iter_mut().skip(sound.len() * 3 / 5).step_by(97).for_each(|byte| *byte ^= 0x55);
        for contents in [Some(&flipped[..]), Some(&sound[..sound.len() / 3]), None] {
            // A new file, since the last handle has the old one mapped.
            std::fs::remove_file(path).unwrap();
            contents.inspect(|contents| std::fs::write(path, contents).unwrap());
            model.table = model.warehouse.catalog.table(NAME).unwrap().with_observer(model.warnings.clone());
            model.check();
            assert!(model.warnings.take().contains("is damaged"), "{blob_type}");
        }
        if blob_type == "ann-routing-v1" {
            assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 1000);
        }
        std::fs::write(path, sound).unwrap();
    }
}

#[test]
fn a_refresh_builds_a_damaged_shard_again_and_keeps_the_others() {
    let mut model = Model::indexed(1000, 8, files_of(400));
    model.append(vectors(1000..1300, 8));
    let mut before = model.warehouse.files();
    model.table.refresh_index("emb").unwrap();
    for damage in ["flipped", "truncated", "missing"] {
        let new = model.warehouse.files().into_iter().filter(|file| !before.contains(file));
        let shard = new.max_by_key(|path| std::fs::metadata(path).unwrap().len()).unwrap();
        let mut contents = std::fs::read(&shard).unwrap();
        std::fs::remove_file(&shard).unwrap();
        match damage {
            // The lists come first, and a local search never reads them.
            "flipped" => contents[4096 + 500] ^= 1,
            _ => contents.truncate(contents.len() / 2),
        }
        if damage != "missing" {
            std::fs::write(&shard, contents).unwrap();
        }
        before = model.warehouse.files();
        model.table = model.warehouse.catalog.table(NAME).unwrap().with_observer(model.warnings.clone());
        assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 300, "{damage}");
        assert!(model.warnings.take().contains("is built again"), "{damage}");
        assert_eq!(model.methods(&model.search(&model.queries(1))), [(Graph, 1000), (Graph, 300)]);
        model.check();
        assert!(!model.warnings.take().contains("damaged"), "{damage}");
    }
}

#[test]
fn tasks_on_other_handles_add_up_to_the_same_search() {
    let mut model = Model::indexed(1000, 8, files_of(400));
    model.append(vectors(1000..1400, 8));
    model.table.refresh_index("emb").unwrap();
    model.append(vectors(1400..1500, 8));
    let queries = model.queries(4);
    for (exact, tasks) in [(false, 3), (true, 1)] {
        let search = model.search(&queries).filter("x % 3 = 0").effort(FULL_EFFORT).exact(exact);
        let (expected, plan) = (search.execute().unwrap(), search.plan().unwrap());
        model.delete(model.ranking(&queries[0], |id| id % 3 == 0).first().map(|(id, _)| *id..id + 1).unwrap());
        let queries = Queries::matrix(queries.concat(), 8).unwrap();
        let run = |task| model.warehouse.catalog.table(NAME).unwrap().run_search_task(&through_json(task), &queries);
        let outputs: Vec<_> = plan.tasks().iter().map(|task| through_json(&run(task).unwrap())).collect();
        assert_eq!(outputs.len(), tasks);
        assert!(plan.merge(outputs[1..].to_vec()).is_err());
        assert_eq!(plan.merge(outputs).unwrap(), expected);
    }
}
