//! Updating columns, and reading them stitched.

use std::sync::Arc;

use icestitch::arrow::array::{Array, AsArray, RecordBatch, StringArray};
use icestitch::arrow::datatypes::{DataType, Field, Schema};
use icestitch::{Error, TableOptions};

use crate::support::*;

/// A table whose files have many row groups.
fn small_groups() -> TableOptions {
    TableOptions::default().property("write.parquet.row-group-size-bytes", "16000")
}

#[test]
fn values_stay_with_their_rows_after_the_first_rows_were_deleted() {
    for format in [2, 3] {
        let warehouse = Warehouse::new();
        let table = warehouse.counting(10_000, small_groups().format_version(format));
        assert_eq!(table.delete("id < 4096").unwrap().rows, 4096);
        assert_eq!(table.update().set("y", "id * 2").execute().unwrap().rows, 5904);
        assert_eq!(column(&table, "y"), some((4096..10_000).map(|id| id * 2)));
    }
}

#[test]
fn a_column_file_follows_the_live_rows_in_size() {
    let warehouse = Warehouse::new();
    let table =
        warehouse.counting(1000, TableOptions::default().property("write.parquet.compression-codec", "uncompressed"));
    table.delete("id % 100 <> 0").unwrap();
    let commit = table.update().set("text", "repeat('a', 1000000) || cast(id as varchar)").execute().unwrap();
    assert!((10_000_000..11_000_000).contains(&commit.bytes_written), "{commit:?}");
    assert_eq!(table.count(Some("length(text) > 1000000")).unwrap(), 10);
}

#[test]
fn an_updated_column_keeps_its_values_under_a_new_name() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(100, files_of(30));
    table.update().set("x", "x + 1").execute().unwrap();
    table.rename_column("x", "w").unwrap();
    assert_eq!(column(&table, "w"), some(1..101));
}

#[test]
fn a_dropped_column_does_not_return_under_its_old_name() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(4, files_of(2));
    table.update().set("y", "x + 1").execute().unwrap();
    table.drop_columns(&["y", "x"]).unwrap();
    table.update().set("y", "7").set("x", "8").filter("id = 0").execute().unwrap();
    assert_eq!(column(&table, "y"), [Some(7), None, None, None]);
    assert_eq!(column(&table, "x"), [Some(8), None, None, None]);
}

#[test]
fn filters_prune_by_the_updated_values() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(100, files_of(10));
    table.update().set("x", "x + 1000").execute().unwrap();
    assert_eq!(table.count(Some("x >= 1000")).unwrap(), 100);
    assert_eq!(table.count(Some("x < 100")).unwrap(), 0);
    let before = table.traffic();
    assert_eq!(column_where(&table, "x", "x = 1055"), some([1055]));
    assert_eq!((table.traffic() - before).files_opened, 1, "only one column file, and no base file");
}

#[test]
fn skipped_row_groups_and_deletes_leave_each_value_with_its_row() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(10_000, small_groups());
    table.update().set("y", "id * 3").execute().unwrap();
    let edges = || (0..500).chain(9500..10_000);
    assert_eq!(column_where(&table, "y", "id < 500 or id >= 9500"), some(edges().map(|id| id * 3)));
    table.delete("id in (7, 5000, 9600)").unwrap();
    let kept = edges().filter(|id| ![7, 9600].contains(id));
    assert_eq!(column_where(&table, "y", "id < 500 or id >= 9500"), some(kept.map(|id| id * 3)));
}

#[test]
fn rows_outside_the_filter_keep_their_values() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(5000, small_groups().rows_per_file(2000));
    table.delete("id % 7 = 0").unwrap();
    table.update().set("x", "-1").set("y", "x").filter("id % 5 = 0 and id < 3000").execute().unwrap();
    table.update().set("x", "-2").filter("id >= 4990").execute().unwrap();
    let ids = || (0..5000).filter(|id| id % 7 != 0);
    let first = |id: i64| id % 5 == 0 && id < 3000;
    assert_eq!(
        column(&table, "x"),
        some(ids().map(|id| if first(id) {
            -1
        } else if id >= 4990 {
            -2
        } else {
            id
        }))
    );
    assert_eq!(column(&table, "y"), ids().map(|id| first(id).then_some(id)).collect::<Vec<_>>());
}

#[test]
fn earlier_versions_read_as_they_were() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(3, TableOptions::default());
    let created = table.version().unwrap();
    let updated = table.update().set("x", "x + 10").set("y", "1").execute().unwrap().version;
    let appended = table.append(stream(counting(3..4))).unwrap().version;
    table.update().set("x", "0").execute().unwrap();
    assert_eq!(table.at(created).unwrap().schema().unwrap().fields().len(), 2);
    assert_eq!(column(&table.at(created).unwrap(), "x"), some([0, 1, 2]));
    assert_eq!(column(&table.at(updated).unwrap(), "x"), some([10, 11, 12]));
    assert_eq!(column(&table.at(appended).unwrap(), "x"), some([10, 11, 12, 3]));
    assert!(table.at(99).unwrap_err().to_string().contains("does not exist"));
    assert!(table.at(created).unwrap().delete("true").unwrap_err().to_string().contains("read-only"));
}

#[test]
fn take_counts_live_rows_in_any_order() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(100, files_of(30));
    table.delete("id % 2 = 0").unwrap();
    table.update().set("y", "id * 2").execute().unwrap();
    let scan = table.scan().unwrap();
    assert_eq!(numbers(&scan.take(&[49, 2, 49, 0, 16]).unwrap()["y"]), some([198, 10, 198, 2, 66]));
    assert!(matches!(scan.take(&[50]), Err(Error::Input(_))));
}

#[test]
fn partitioned_tables_take_appends_deletes_and_updates() {
    let warehouse = Warehouse::new();
    let city = |ids: std::ops::Range<i64>| {
        Arc::new(StringArray::from_iter(ids.map(|id| [Some("a/b"), Some("ü"), None][id as usize % 3])))
    };
    let rows = batch([("id", longs(0..90)), ("city", city(0..90))]);
    let table = warehouse.create(rows, TableOptions::default().partition_by(["city", "bucket(2, id)"]));
    assert_eq!(table.base_files().unwrap().len(), 6);
    table.update().set("y", "id + 1").filter("city = 'a/b'").execute().unwrap();
    table.delete("city is null or id = 3").unwrap();
    let mut found = column_where(&table, "y", "city = 'a/b'");
    found.sort();
    assert_eq!(found, some((0..90).step_by(3).filter(|id| *id != 3).map(|id| id + 1)));
    assert_eq!(table.base_files().unwrap().len(), 4);
    assert!(table.update().set("city", "'c'").execute().unwrap_err().to_string().contains("partitioned by it"));
}

#[test]
fn bad_updates_name_the_cause_and_leave_nothing_behind() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(100, files_of(10));
    let (version, files) = (table.version().unwrap(), warehouse.files());
    for (column, sql, cause) in [
        ("y", "xx + 1", "no column \"xx\""),
        ("x", "'text'", "\"x\""),
        ("x", "x / 2.5", "\"x\""),
        ("id", "1", "part of the key"),
        ("y", "x +", "x +"),
        ("y", "x; drop table t", "end of the expression"),
        ("y", "sum(nothing)", "no column \"nothing\""),
        ("y", "100 / (x - 95)", "zero"),
        ("y", "x * 9223372036854775807", "overflow"),
    ] {
        let error = table.update().set(column, sql).execute().unwrap_err();
        assert!(matches!(error, Error::Input(_)) && error.to_string().contains(cause), "{sql}: {error:?}");
    }
    assert_eq!((table.version().unwrap(), warehouse.files()), (version, files));
}

#[test]
fn a_function_that_fails_or_miscounts_commits_nothing() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(100, files_of(10));
    let short = table.update().apply(None, |rows: &RecordBatch| Ok(batch([("y", rows["x"].slice(0, 1))])));
    assert!(short.execute().unwrap_err().to_string().contains("returned 1 rows for a batch of 10"));
    let failing = table.update().apply(None, |_: &RecordBatch| Err("no model".into()));
    assert!(matches!(failing.execute(), Err(Error::External(error)) if error.to_string() == "no model"));
    assert_eq!(table.version().unwrap(), 1);
}

#[test]
fn tasks_run_elsewhere_from_their_serialized_form() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(25, files_of(10));
    let plan = table.update().set("y", "x + 1").plan().unwrap();
    table.append(stream(counting(25..26))).unwrap();
    let worker = warehouse.catalog.table(NAME).unwrap();
    let run = |task| {
        let task = serde_json::from_str(&serde_json::to_string(task).unwrap()).unwrap();
        serde_json::from_str(&serde_json::to_string(&worker.run_task(&task, None).unwrap()).unwrap()).unwrap()
    };
    let outputs: Vec<_> = plan.tasks().iter().chain(plan.tasks()).map(run).collect();
    assert!(plan.commit(outputs[..2].to_vec()).is_err());
    assert_eq!(plan.commit(outputs).unwrap().rows, 25);
    assert_eq!(column(&table, "y"), [some(1..26), vec![None]].concat());
}

#[test]
fn a_callers_own_column_file_is_checked_and_attached() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(20, files_of(10));
    table.add_columns(&[Arc::new(Field::new("note", DataType::Utf8, true))]).unwrap();
    let field = table.schema().unwrap().field_with_name("note").unwrap().clone();
    let id = icestitch::metadata::field_id(&field).unwrap();
    let write = |rows: usize| {
        let (path, schema) =
            (warehouse.path().join(format!("{rows}.parquet")), Arc::new(Schema::new(vec![field.clone()])));
        let mut writer =
            update_file::Writer::new(std::fs::File::create(&path).unwrap(), schema.clone(), Default::default())
                .unwrap();
        writer
            .write(&RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(vec!["hi"; rows]))]).unwrap())
            .unwrap();
        writer.finish().unwrap();
        path.to_str().unwrap().to_owned()
    };
    let second = table.base_files().unwrap().remove(1).path;
    let attach = |file| table.new_column_update().with_field_ids([id]).add_column_update(&second, file).commit();
    assert!(attach(write(9)).unwrap_err().to_string().contains("has 9 rows where the table expects 10"));
    assert_eq!(attach(write(10)).unwrap().rows, 10);
    let notes = read(&table.scan().unwrap())["note"].clone();
    assert_eq!((notes.null_count(), notes.as_string::<i32>().value(10)), (10, "hi"));
}

#[test]
fn many_separate_updates_keep_the_side_manifests_few() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(4, TableOptions::default());
    for index in (0..50).chain(0..10) {
        table.update().set(format!("c{index}"), format!("id + {index}")).execute().unwrap();
    }
    let manifests: usize =
        table.metadata().unwrap().head("icestitch").unwrap().summary["icestitch.manifests"].parse().unwrap();
    assert!(manifests < 40, "{manifests}");
    for index in 0..50 {
        assert_eq!(column(&table, &format!("c{index}")), some(index..index + 4));
    }
}

#[test]
fn a_refused_import_leaves_no_table() {
    let warehouse = Warehouse::new();
    let rows = batch([("id", Arc::new(StringArray::from(vec![Some("a"), None])))]);
    let error = warehouse.catalog.create_table(NAME, stream(rows), TableOptions::default().key(["id"])).unwrap_err();
    assert!(error.to_string().contains("NULL"), "{error}");
    assert!(!warehouse.catalog.table_exists(NAME).unwrap());
    assert_eq!(warehouse.files(), Vec::<std::path::PathBuf>::new());
}

#[test]
fn splits_whose_edges_fall_inside_row_groups_give_every_row_once() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(10_000, small_groups());
    table.delete("id % 10 = 3").unwrap();
    table.update().set("y", "id * 3").execute().unwrap();
    let expected = some((0..10_000).filter(|id| id % 10 != 3).map(|id| id * 3));
    let scan = table.scan().unwrap().select(["y"]).unwrap();
    assert!(scan.collect().unwrap().len() > 4, "the file has several row groups");
    let edges = [0, 1, 777, 4097, 8999, 9000];
    let taken = |edge: &[u64]| numbers(scan.take(&(edge[0]..edge[1]).collect::<Vec<_>>()).unwrap().column(0));
    assert_eq!(edges.windows(2).flat_map(taken).collect::<Vec<_>>(), expected);
    let filtered = |edge: &[i32]| column_where(&table, "y", &format!("id >= {} and id < {}", edge[0], edge[1]));
    assert_eq!([0, 777, 4097, 10_000].windows(2).flat_map(filtered).collect::<Vec<_>>(), expected);
}

#[test]
fn no_number_wraps_around_or_is_cut_short() {
    let warehouse = Warehouse::new();
    let table = warehouse.create(batch([("x", longs([i64::MIN]))]), TableOptions::default());
    let nines = format!("cast('{}' as decimal(38, 0))", "9".repeat(38));
    for sql in [
        "-x",
        "abs(x)",
        "x - 1",
        "x / -1",
        "x * -1",
        "case when x < 0 then -x else x end",
        "coalesce(-x, 0)",
        "cast(x as int)",
        "cast(x as decimal(10, 0))",
        "cast(x * 10.0 as bigint)",
        "cast(cast('NaN' as double) + x as bigint)",
        "9223372036854775807 + 1",
        "x + (4611686018427387904 * 2) * 0",
        "-(-9223372036854775807 - 1)",
        "cast(2147483647 as int) + cast(1 as int)",
        &format!("{nines} - cast(x as decimal(38, 0))"),
    ] {
        assert!(matches!(table.update().set("y", sql).execute(), Err(Error::Input(_))), "{sql}");
    }
    table.update().set("y", "-(x + 1)").execute().unwrap();
    assert_eq!(column(&table, "y"), some([i64::MAX]));
}

#[test]
fn names_that_java_engines_could_not_load_are_refused() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(4, TableOptions::default().partition_by(["bucket(2, id)"]));
    table.update().set("s", "named_struct('a', x)").set("tags.element", "1").execute().unwrap();
    let partition_field = table.metadata().unwrap().default_spec().fields[0].name.clone();
    for name in [&partition_field, "s.a", "_pos", ""] {
        assert!(matches!(table.update().set(name, "1").execute(), Err(Error::Input(_))), "{name}");
        assert!(matches!(table.rename_column("x", name), Err(Error::Input(_))), "{name}");
    }
    assert!(matches!(table.update().set("tags", "make_array(x)").execute(), Err(Error::Input(_))));
    table.update().set("s.b", "1").execute().unwrap();
    assert!(table.schema().unwrap().fields().iter().skip(2).all(|new| new.is_nullable()), "new columns are optional");
}

#[test]
fn a_float_column_is_compared_and_pruned_by_the_float_nearest_to_a_fraction() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(10, files_of(1));
    table.update().set("f", "cast(x / 10.0 as float)").execute().unwrap();
    for (filter, ids) in
        [("f < 0.1", 0..1), ("f <= 0.7", 0..8), ("f > 0.8", 9..10), ("f = 0.1", 1..2), ("f::double > 0.8", 8..10)]
    {
        assert_eq!(column_where(&table, "id", filter), some(ids), "{filter}");
    }
    let before = table.traffic();
    assert_eq!(table.count(Some("f < 0.15")).unwrap(), 2);
    assert_eq!((table.traffic() - before).files_opened, 2);
}

#[test]
fn now_is_an_instant() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(1, TableOptions::default());
    table.update().set("seen", "now()").execute().unwrap();
    assert!(matches!(table.schema().unwrap().field(2).data_type(), DataType::Timestamp(_, Some(_))));
    assert_eq!(table.count(Some("seen <= now() and seen > '2020-01-01' and seen >= current_date - 1")).unwrap(), 1);
}
