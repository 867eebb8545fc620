//! Changes of published columns, which reach `main` in the same commit.

use std::sync::{Arc, Mutex};

use icestitch::Observer;
use icestitch::arrow::array::RecordBatch;

use super::*;

#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

impl Observer for Notes {
    fn note(&self, message: &str) {
        self.0.lock().unwrap().push(message.to_owned());
    }
}

#[test]
fn every_kind_of_write_goes_through_in_one_commit_and_leaves_no_column_file() {
    let writes: [fn(&Warehouse, &Table); 5] = [
        |_, table| set(table, "x", "x + 100"),
        |_, table| _ = table.update().set("x", "null").filter("id % 2 = 1").execute().unwrap(),
        |_, table| _ = table.merge(stream(batch([("id", longs([2, 99])), ("x", longs([-2, 0]))])), &["id"]).unwrap(),
        |_, table| {
            _ = table
                .update()
                .apply(None, |rows: &RecordBatch| Ok(batch([("x", longs(vec![5; rows.num_rows()]))])))
                .execute()
                .unwrap()
        },
        |warehouse, _| _ = warehouse.catalog.sql("UPDATE ml.t SET x = -x WHERE id > 3").unwrap(),
    ];
    for (format, write) in [2, 3].into_iter().flat_map(|format| writes.map(|write| (format, write))) {
        let warehouse = Warehouse::new();
        let (table, engine) =
            (warehouse.counting(6, shared(files_of(3).format_version(format))), Engine::new(&warehouse));
        table.delete("id = 0").unwrap();
        write(&warehouse, &table);
        assert_ne!(column_by_id(&table, "x"), some(1..6));
        assert_one_truth(&engine, &table);
        assert_eq!(table.history().unwrap().len(), 3);
        assert!(!warehouse.files().iter().any(|file| file.parent().unwrap().ends_with("icestitch")));
    }
}

#[test]
fn one_write_of_a_published_and_a_new_column_keeps_the_second_private() {
    let warehouse = Warehouse::new();
    let (table, engine, notes) =
        (warehouse.counting(6, shared(files_of(3))), Engine::new(&warehouse), Arc::new(Notes::default()));
    table.with_observer(notes.clone()).update().set("x", "-x").set("y", "x").filter("id > 3").execute().unwrap();
    assert_eq!((column_by_id(&table, "y")[3..].to_vec(), engine.columns().len()), (vec![None, Some(4), Some(5)], 2));
    assert_one_truth(&engine, &table);
    let [note] = &notes.0.lock().unwrap()[..] else { panic!("one note") };
    assert!(note.contains("\"x\"") && note.contains("1 data file of") && note.contains("`unpublish`"), "{note}");
}

#[test]
fn a_hundred_scattered_rows_cost_about_a_hundred_rows_and_take_their_private_values_along() {
    for options in [files_of(25_000).key(["id"]), files_of(25_000), files_of(25_000).format_version(3)] {
        let (warehouse, mut rng) = (Warehouse::new(), fastrand::Rng::with_seed(3));
        let rows = batch([("id", longs(0..100_000)), ("x", longs((0..100_000).map(|_| rng.i64(1..i64::MAX / 4))))]);
        let (table, engine) = (warehouse.create(rows, shared(options)), Engine::new(&warehouse));
        table.derive("half", "x / 2").execute().unwrap();
        table.publish(None).unwrap();
        table.update().set("y", "id * 3").set("secret", "-id").execute().unwrap();
        table.set_family("vault", Family::new(["secret"]).mode(FamilyMode::Exclusive)).unwrap();
        let copy = |rows: &RecordBatch| Ok(batch([("f", rows["y"].clone())]));
        table.derive_with("f", Some(vec!["y".into()]), copy).execute().unwrap();
        let (files, before) = (table.base_files().unwrap(), table.traffic());

        let commit = table.update().set("x", "-x").filter("id % 1000 = 7").execute().unwrap();
        let written = (table.traffic() - before).bytes_written;
        assert!(commit.rows == 100 && written < files.iter().map(|file| file.bytes).sum::<u64>() / 25, "{written}");
        let after = table.base_files().unwrap();
        assert_eq!((&after[..4], after[4].rows, after.len()), (&files[..], 100, 5));
        assert_eq!(
            table.count(Some("y = id * 3 and secret = -id and f = y and (x < 0) = (id % 1000 = 7)")).unwrap(),
            100_000
        );
        assert_one_truth(&engine, &table);
        assert!(table.status().unwrap().findings.iter().all(|finding| finding.message.contains("derived column")));
        if table.metadata().unwrap().format_version() == 3 {
            assert_eq!(column(&table, "_row_id"), column(&table, "id"));
        }
    }
}

#[test]
fn one_who_is_denied_a_family_changes_a_few_rows_without_moving_them() {
    let warehouse = Warehouse::new();
    let table = warehouse.create(counting(0..100), shared(files_of(100)));
    set(&table, "secret", "-id");
    table.set_family("vault", Family::new(["secret"]).mode(FamilyMode::Exclusive)).unwrap();
    let denied = warehouse.catalog.with_hook(|call| match call.location.contains("family-vault") {
        true => Err(icestitch::storage::Error::new(icestitch::storage::ErrorKind::Denied, call.location, "injected")),
        false => Ok(()),
    });
    denied.table(NAME).unwrap().update().set("x", "-1").filter("id = 7").execute().unwrap();
    assert_eq!(column(&table, "secret"), some((0..100).map(|id| -id)));
    assert_one_truth(&Engine::new(&warehouse), &table);
}

#[test]
fn an_update_that_changes_no_value_writes_no_base_file() {
    let warehouse = Warehouse::new();
    let table = warehouse.counting(6, shared(files_of(3)));
    let files = table.base_files().unwrap();
    assert_eq!(table.update().set("x", "id").execute().unwrap().rows, 6);
    assert_eq!((table.base_files().unwrap(), table.unpublished_columns().unwrap()), (files, Vec::new()));
}

#[test]
fn an_update_lands_in_the_state_that_its_column_has_at_the_commit() {
    let warehouse = Warehouse::new();
    let (table, engine) = (warehouse.counting(6, files_of(3)), Engine::new(&warehouse));
    let plan = table.update().set("x", "x + 10").plan().unwrap();
    engine.compact();
    plan.execute().unwrap();
    assert_eq!(in_id_order(&engine.rows(), "x"), some(10..16));

    let (all, few) =
        (table.update().set("x", "1").plan().unwrap(), table.update().set("x", "2").filter("id = 0").plan().unwrap());
    table.unpublish(&["x"]).unwrap();
    assert!(matches!(few.execute(), Err(Error::Conflict(_))));
    all.execute().unwrap();
    assert_eq!((column(&table, "x"), engine.field_id("x")), (some([1; 6]), None));
}

#[test]
fn an_append_lands_in_the_states_that_its_columns_have_at_the_commit() {
    let changes: [fn(&Table); 4] = [
        |table| _ = table.publish(None).unwrap(),
        |table| _ = table.unpublish(&["x"]).unwrap(),
        |table| _ = table.unpublish(&["x"]).and_then(|_| table.publish(None)).unwrap(),
        |table| _ = table.derive("z", "x + y").execute().and_then(|_| table.publish(None)).unwrap(),
    ];
    for change in changes {
        let warehouse = Warehouse::new();
        let (table, engine) = (warehouse.counting(2, files_of(2)), Engine::new(&warehouse));
        set(&table, "y", "id");
        let rows = batch(["id", "x", "y"].map(|name| (name, longs(2..5))));
        let data = std::iter::once_with(|| {
            change(&table);
            Ok(rows.clone())
        });
        table.append(icestitch::arrow::array::RecordBatchIterator::new(data, rows.schema())).unwrap();
        assert_one_truth(&engine, &table);
        engine.compact();
        assert_eq!(["x", "y"].map(|name| column_by_id(&table, name)), [some(0..5), some(0..5)]);
    }
}
