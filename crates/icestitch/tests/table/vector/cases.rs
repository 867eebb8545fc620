//! Awkward data and requests.

use icestitch::SearchMethod::{Exact, Graph, Lists};
use icestitch::arrow::array::AsArray;
use icestitch::arrow::datatypes::Float32Type;
use icestitch::{Error, IndexKind, IndexOptions, Metric, Queries, TableOptions};

use super::model::{FULL_EFFORT, Model, lists, vector, vectors};
use crate::support::{files_of, numbers};

#[track_caller]
pub(super) fn refusal<T>(outcome: icestitch::Result<T>) -> String {
    match outcome {
        Err(Error::Input(message)) => message.to_string(),
        other => panic!("not refused: {:?}", other.err()),
    }
}

/// The lowest limit that a build accepts.
pub(super) fn least_memory(model: &Model, options: IndexOptions) -> u64 {
    refusal(model.table.create_index("emb", options.memory_limit(1))).rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn every_kind_and_metric_reaches_its_recall_by_default() {
    let mut model = Model::new(vectors(0..3000, 12), 12, files_of(1000));
    let (queries, plain) = (model.queries(40), IndexOptions::default());
    let settings = [
        (Metric::L2, plain, Graph),
        (Metric::Cosine, plain.compact(true), Graph),
        (Metric::Dot, plain, Graph),
        (Metric::Cosine, plain.kind(IndexKind::Centroid), Lists),
    ];
    for (metric, options, method) in settings {
        model.metric = metric;
        assert_eq!(model.table.create_index("emb", options.metric(metric)).unwrap().indexed, 3000);
        let search = model.search(&queries);
        assert_eq!(model.methods(&search), [(method, 3000)]);
        assert!(model.recall(&search.execute().unwrap(), &queries, 10, |_| true) >= 0.93, "{metric}");
    }
    assert_eq!(model.table.indexes().unwrap().len(), 1);
}

#[test]
fn deleting_the_nearest_rows_gives_the_next_ones() {
    let mut model = Model::indexed(2000, 8, files_of(700));
    let queries = model.queries(1);
    let nearest: Vec<i64> = model.ranking(&queries[0], |_| true)[..500].iter().map(|(id, _)| *id).collect();
    let listed: Vec<String> = nearest.iter().map(i64::to_string).collect();
    model.table.delete(&format!("id in ({})", listed.join(","))).unwrap();
    model.vectors.retain(|id, _| !nearest.contains(id));
    assert_eq!(model.recall(&model.search(&queries).execute().unwrap(), &queries, 10, |_| true), 1.0);
}

#[test]
fn filters_return_k_rows_whenever_k_pass_and_see_updated_columns() {
    for (kind, wide) in [(IndexKind::Vamana, Graph), (IndexKind::Centroid, Lists)] {
        let model = Model::new(vectors(0..3000, 8), 8, files_of(1000));
        model.table.create_index("emb", IndexOptions::default().kind(kind)).unwrap();
        model.table.update().set("x", "id % 100").execute().unwrap();
        let queries = model.queries(20);
        type Passes = fn(i64) -> bool;
        let filters: [(&str, Passes, &[_]); 4] = [
            ("x < 50", |id| id % 100 < 50, &[(wide, 1500)]),
            ("x = 7", |id| id % 100 == 7, &[(Exact, 30)]),
            ("id in (5, 1500, 2999)", |id| [5, 1500, 2999].contains(&id), &[(Exact, 3)]),
            ("x < 0", |_| false, &[]),
        ];
        for (filter, passes, methods) in filters {
            let search = model.search(&queries).filter(filter);
            assert_eq!(model.methods(&search), methods, "{filter}");
            assert!(model.recall(&search.execute().unwrap(), &queries, 10, passes) >= 0.93, "{filter}");
        }
    }
}

#[test]
fn new_filters_on_the_same_columns_read_less_and_follow_each_version() {
    let mut model = Model::indexed(2400, 4, files_of(1000));
    model.delete(900..1100);
    let queries = model.queries(2);
    let requests = |model: &Model, filter: &str| {
        model.search(&queries).select(Vec::<String>::new()).filter(filter).explain().unwrap().requests
    };
    let counts = ["x % 2 = 0", "x % 3 = 0", "x % 4 = 0"].map(|filter| requests(&model, filter));
    assert!(counts[2] < counts[1], "{counts:?}");

    for shift in [0, 1] {
        for modulus in [5, 6, 70] {
            let filter = format!("nullif(x % {modulus}, 0) < 2");
            let hits = model.search(&queries).filter(filter).k(2400).effort(FULL_EFFORT).execute().unwrap();
            assert_eq!(model.recall(&hits, &queries, 2400, |id| (id + shift) % modulus == 1), 1.0);
        }
        model.table.update().set("x", "x + 1").execute().unwrap();
    }
}

#[test]
fn vectors_without_a_distance_are_counted_and_never_returned() {
    let mut data = vectors(0..400, 4);
    data.extend([
        (3, None),
        (4, None),
        (150, Some(vec![1.0, f32::NAN, 0.0, 0.0])),
        (151, Some(vec![f32::INFINITY; 4])),
    ]);
    data.insert(399, Some(vec![0.0; 4]));
    let mut model = Model::new(data, 4, files_of(150));
    let queries = model.queries(8);
    for (metric, left_out) in [(Metric::L2, 4), (Metric::Cosine, 5)] {
        model.metric = metric;
        assert_eq!(model.table.create_index("emb", IndexOptions::default().metric(metric)).unwrap().left_out, left_out);
        assert!(model.warnings.take().contains(&format!("left out {left_out} rows")));
        assert_eq!(model.methods(&model.search(&queries)), [(Graph, 400 - left_out)]);
        for exact in [false, true] {
            let hits = model.search(&queries).k(usize::MAX).exact(exact).execute().unwrap();
            assert_eq!(model.recall(&hits, &queries, 400, |_| true), 1.0);
        }
    }
}

#[test]
fn wrong_lengths_and_bad_queries_are_named() {
    let model = Model::indexed(100, 4, TableOptions::default());
    let search = |model: &Model, query: Vec<f32>| model.table.search("emb", Queries::one(query).unwrap());
    let message = refusal(search(&model, vec![1.0; 3]).execute());
    assert!(message.contains("query 0 has 3 elements") && message.contains("have 4"), "{message}");
    let message = refusal(search(&model, vec![1.0; 3]).exact(true).execute());
    assert!(message.contains("query 0 has 3 elements") && message.contains("have 4"), "{message}");
    assert!(refusal(model.search(&[vec![1.0; 4], vec![f32::NAN; 4]]).execute()).contains("query 1 holds NaN"));
    assert!(refusal(search(&model, vec![0.0; 4]).metric(Metric::Cosine).execute()).contains("all zeros"));
    let ragged = lists(&[Some(vec![1.0; 4]), Some(vec![1.0; 5])]);
    assert!(refusal(Queries::from_arrow(&ragged)).contains("query 1 has 5 elements, and query 0 has 4"));
    assert!(refusal(model.table.create_index("x", IndexOptions::default())).contains("lists of numbers"));
    assert!(refusal(model.table.drop_index("x")).contains("no index"));
    assert!(refusal(model.table.create_index("emb", IndexOptions::default().memory_limit(9))).contains("at least"));
}

#[test]
fn odd_dimensions_and_tiny_tables() {
    for dimension in [1, 17, 1009] {
        for count in [0, 1, 100] {
            let mut model = Model::indexed(count, dimension, TableOptions::default());
            model.check();
            model.append(vectors(100..102, dimension));
            assert_eq!(model.table.refresh_index("emb").unwrap().indexed, 2);
            model.check();
        }
    }
}

#[test]
fn indexed_and_unindexed_files_share_one_scale() {
    for metric in [Metric::L2, Metric::Cosine, Metric::Dot] {
        let mut model = Model { metric, ..Model::new(vectors(0..600, 6), 6, files_of(300)) };
        model.table.create_index("emb", IndexOptions::default().metric(metric)).unwrap();
        model.append(vectors(600..1200, 6));
        assert_eq!(model.methods(&model.search(&model.queries(1))), [(Graph, 600), (Exact, 600)]);
        model.check();
    }
}

#[test]
fn another_metric_than_the_index_has_is_exact_with_a_warning() {
    let model = Model { metric: Metric::Cosine, ..Model::indexed(600, 6, TableOptions::default()) };
    let queries = model.queries(5);
    let hits = model.search(&queries).metric(Metric::Cosine).execute().unwrap();
    assert_eq!(model.recall(&hits, &queries, 10, |_| true), 1.0);
    assert!(model.warnings.take().contains("is for the metric l2"));
}

#[test]
fn a_memory_limit_makes_shards_that_cut_through_files() {
    let model = Model::new(vectors(0..6000, 32), 32, files_of(4000));
    let graphs = IndexOptions::default().kind(IndexKind::Vamana);
    model.table.create_index("emb", graphs.memory_limit(least_memory(&model, graphs) * 3 / 2)).unwrap();
    let index = model.table.indexes().unwrap().remove(0);
    assert!(index.shards > 2 && (index.rows, index.unindexed_rows) == (6000, 0), "{index:?}");
    model.check();
}

#[test]
fn returned_columns_are_the_same_from_files_and_from_memory() {
    let mut model = Model::indexed(900, 5, files_of(250));
    model.delete(100..300);
    model.table.update().set("x", "-id").execute().unwrap();
    let search = model.table.search("emb", Queries::one(vector(-1, 5)).unwrap()).effort(FULL_EFFORT);
    let first = search.execute().unwrap();
    assert_eq!(first.schema(), search.schema().unwrap());
    for (row, (id, x)) in numbers(&first["id"]).into_iter().zip(numbers(&first["x"])).enumerate() {
        let stored = first["emb"].as_list::<i32>().value(row);
        assert_eq!(x, id.map(|id| -id));
        assert_eq!(stored.as_primitive::<Float32Type>().values().to_vec(), vector(id.unwrap(), 5));
    }
    assert_eq!(search.execute().unwrap(), first);
    assert_eq!(search.explain().unwrap().requests, 0);
    assert_eq!(search.execute().unwrap(), first);
    assert_eq!(search.clone().k(0).execute().unwrap().num_rows(), 0);
    assert_eq!(model.search(&[]).execute().unwrap().num_rows(), 0);
}
