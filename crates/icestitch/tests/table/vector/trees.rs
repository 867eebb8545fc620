//! Indexes of lists, whose builds have two stages when the vectors outgrow the memory.

use std::path::PathBuf;

use icestitch::SearchMethod::{Exact, Graph, Lists};
use icestitch::{IndexKind, IndexOptions, IndexTask, Metric, Queries};

use super::cases::least_memory;
use super::model::{FULL_EFFORT, Model, vectors};
use super::upkeep::{standing, through_json};
use crate::support::files_of;

fn lists() -> IndexOptions {
    IndexOptions::default().kind(IndexKind::Centroid)
}

/// Room for about `rows` rows at a time.
fn cramped(model: &Model, rows: u64) -> IndexOptions {
    lists().memory_limit(least_memory(model, lists()) * rows / 256)
}

fn files_with(model: &Model, blob_type: &str) -> Vec<PathBuf> {
    let has =
        |file: &PathBuf| std::fs::read(file).unwrap().windows(blob_type.len()).any(|at| at == blob_type.as_bytes());
    model
        .warehouse
        .files()
        .into_iter()
        .filter(|file| file.extension().is_some_and(|end| end == "stats") && has(file))
        .collect()
}

#[test]
fn a_build_in_two_stages_is_one_shard_and_leaves_no_scratch_files() {
    let mut data = vectors(0..20_000, 6);
    data.extend((5000..9000).map(|id| (id, None)));
    let mut model = Model::new(data, 6, files_of(7000));
    for metric in [Metric::L2, Metric::Cosine, Metric::Dot] {
        model.metric = metric;
        let built = model.table.create_index("emb", cramped(&model, 3000).metric(metric)).unwrap();
        assert_eq!((built.indexed, built.left_out, standing(&model.table)), (16_000, 4000, (1, 16_000, 0, 0)));
        let queries = model.queries(20);
        assert_eq!(model.methods(&model.search(&queries)), [(Lists, 16_000)]);
        assert!(model.recall(&model.search(&queries).execute().unwrap(), &queries, 10, |_| true) >= 0.95);
        model.check();
    }
    assert!(files_with(&model, "ann-cell-v1").len() > 12);
    assert!(files_with(&model, "icestitch-vector-bin").is_empty() && files_with(&model, "vector-root").is_empty());
    model.table.verify().unwrap();
}

#[test]
fn workers_run_both_stages_and_each_query_goes_to_one_of_them() {
    let model = Model::new(vectors(0..20_000, 6), 6, files_of(7000));
    let run = |task: &IndexTask| through_json(&model.table.run_index_task(&through_json(task)).unwrap());
    for second_stage in [usize::MAX, 1, 0] {
        let plan = model.table.plan_index("emb", cramped(&model, 6000)).unwrap();
        let mut outputs: Vec<_> = plan.tasks().iter().chain(&plan.tasks()[..1]).map(run).collect();
        assert!(plan.next_tasks(&outputs[2..]).is_err());
        let later = plan.next_tasks(&outputs).unwrap();
        outputs.extend(later.iter().take(second_stage).map(run));
        assert_eq!(plan.next_tasks(&outputs).unwrap().len(), later.len().saturating_sub(second_stage));
        assert_eq!(plan.commit(outputs).unwrap().indexed, 20_000);
        model.check();
    }
    assert!(files_with(&model, "icestitch-vector-bin").is_empty());

    let queries = model.queries(30);
    let plan = model.search(&queries).plan().unwrap();
    let matrix = Queries::matrix(queries.concat(), 6).unwrap();
    let outputs: Vec<_> = plan.tasks().iter().map(|task| model.table.run_search_task(task, &matrix).unwrap()).collect();
    let answered = |output| {
        let nearest = serde_json::to_value(output).unwrap()["nearest"].take();
        nearest.as_array().unwrap().iter().filter(|hits| hits[0].is_array()).count()
    };
    let counts: Vec<usize> = outputs.iter().map(answered).collect();
    assert!(counts.iter().sum::<usize>() == 30 && counts.iter().all(|count| *count < 30), "{counts:?}");
    assert_eq!(plan.merge(outputs).unwrap(), model.search(&queries).execute().unwrap());
}

#[test]
fn new_rows_form_small_trees_and_moved_rows_are_found_again() {
    let mut model = Model::new(vectors(0..6000, 8), 8, files_of(1000));
    model.table.create_index("emb", cramped(&model, 2500)).unwrap();
    for round in 0..6 {
        model.append(vectors(6000 + 100 * round..6100 + 100 * round, 8));
        assert!(model.table.refresh_index("emb").unwrap().indexed <= 600);
        model.check();
    }
    model.delete(2400..2600);
    model.table.optimize(&["x".to_owned()]).unwrap();
    assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 0);
    let (shards, rows, dead, unindexed) = standing(&model.table);
    assert!(shards <= 4 && (rows, dead, unindexed) == (6400, 200, 0));
    model.check();
    model.reverse(100..150);
    assert_eq!(model.table.refresh_index("emb").unwrap().indexed % 50, 0);
    let queries = model.queries(20);
    assert!(model.recall(&model.search(&queries).execute().unwrap(), &queries, 10, |_| true) >= 0.95);
    model.check();
}

#[test]
fn a_small_tree_on_a_new_topic_is_searched_as_well_as_a_large_one() {
    let far = |ids| {
        let mut rows = vectors(ids, 32);
        rows.values_mut().flatten().for_each(|vector| vector[0] += 100.0);
        rows
    };
    let mut model = Model::new(vectors(0..34_000, 32), 32, files_of(34_000));
    model.table.create_index("emb", lists()).unwrap();
    model.append(far(34_000..36_000));
    model.table.refresh_index("emb").unwrap();
    assert_eq!(standing(&model.table), (2, 36_000, 0, 0));
    let queries: Vec<Vec<f32>> = far(50_000..50_020).into_values().flatten().collect();
    assert!(model.recall(&model.search(&queries).execute().unwrap(), &queries, 10, |_| true) >= 0.95);
}

#[test]
fn without_a_kind_the_graph_gives_way_when_the_table_outgrows_it() {
    let mut model = Model::new(vectors(0..200, 8), 8, files_of(1000));
    let small = IndexOptions::default().memory_limit(least_memory(&model, IndexOptions::default()));
    let method = |model: &Model| model.methods(&model.search(&model.queries(1)).k(1))[0].0;
    model.table.create_index("emb", small).unwrap();
    assert_eq!(model.table.indexes().unwrap()[0].kind, IndexKind::Vamana);
    model.append(vectors(200..3000, 8));
    assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 3000);
    assert_eq!((model.table.indexes().unwrap()[0].kind, method(&model)), (IndexKind::Centroid, Lists));
    model.check();
    model.table.create_index("emb", small).unwrap();
    assert_eq!((standing(&model.table).0, method(&model)), (1, Lists));
    model.table.create_index("emb", IndexOptions::default()).unwrap();
    assert_eq!(method(&model), Graph);
}

#[test]
fn a_column_that_is_nearly_all_null_is_indexed() {
    for kept in [0, 1, 3] {
        let mut data = vectors(0..5000, 4);
        data.extend((0..5000 - kept).map(|id| (id, None)));
        let model = Model::new(data, 4, files_of(2000));
        let built = model.table.create_index("emb", cramped(&model, 340)).unwrap();
        assert_eq!((built.indexed, built.left_out), (kept as u64, 5000 - kept as u64));
        model.check();
    }
}

#[test]
fn a_damaged_cell_is_scanned_around_and_built_again() {
    let model = Model::new(vectors(0..4000, 8), 8, files_of(1000));
    model.table.create_index("emb", cramped(&model, 1500)).unwrap();
    let file = files_with(&model, "ann-cell-v1").remove(1);
    let mut bytes = std::fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    model.check();
    assert!(model.warnings.take().contains("is damaged"));
    let search = model.search(&model.queries(1)).effort(FULL_EFFORT);
    assert_eq!(model.methods(&search), [(Exact, 4000)]);
    assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 4000);
    assert_eq!(model.methods(&search), [(Lists, 4000)]);
}
