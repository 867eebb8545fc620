use std::path::PathBuf;

use icestitch::storage::ErrorKind;
use icestitch::{Family, FamilyMode, Functions};

use super::*;
use crate::family::leaks;

const OTHERS: &str = "id <> 3";

/// The row with the id 3 has the greatest name, so that bounds hold it too.
fn people(warehouse: &Warehouse, options: TableOptions) -> Table {
    let names = texts((0..8).map(|id| if id == 3 { "SECRET".to_owned() } else { format!("Name {id}") }));
    let rows = batch([("id", longs(0..8)), ("x", longs(0..8)), ("name", names)]);
    warehouse.create(rows, options.property("write.parquet.compression-codec", "uncompressed"))
}

#[track_caller]
fn assert_erases(warehouse: &Warehouse, table: &Table, condition: &str) {
    let others = sorted(&table.scan().unwrap().filter(OTHERS).unwrap().collect().unwrap());
    assert_ne!(leaks(warehouse), Vec::<PathBuf>::new());
    table.erase(condition).unwrap();
    assert_eq!(leaks(warehouse), Vec::<PathBuf>::new());
    assert_eq!(contents(&warehouse.catalog.table(NAME).unwrap()), others);
    Engine::new(warehouse).assert_no_file_is_missing();
    table.verify().unwrap();
}

#[test]
fn no_file_holds_the_row_afterwards() {
    for (options, key) in every_layout(4).zip([Some("id"), None, None, Some("id")]) {
        let warehouse = Warehouse::new();
        let table = people(&warehouse, options.key(key));
        table.update().set("copy", "name || '!'").set("v", "cast(make_array(id, 1) as float[])").execute().unwrap();
        table.derive("again", "name || '?'").execute().unwrap();
        table.set_family("hot", Family::new(["name"])).unwrap();
        table.analyze(None).unwrap();
        table.create_bloom_filter("name").unwrap();
        table.create_index("v", IndexOptions::default()).unwrap();
        index(&table, "copy");
        table.upsert(stream(batch([("id", longs([3])), ("x", longs([-3]))])), &["id"]).unwrap();
        table.refresh(&Functions::default()).unwrap();
        assert_erases(&warehouse, &table, "name = 'SECRET'");
        assert_eq!(table.status().unwrap().findings.len(), 0, "{:?}", table.status().unwrap().findings);
        assert!(table.indexes().unwrap().iter().all(|index| (index.rows, index.dead_rows) == (7, 0)));
    }
}

#[test]
fn it_finds_the_copies_that_earlier_writes_left_behind() {
    let histories: [fn(&Warehouse, &Table); 9] = [
        |_, table| _ = table.delete("id = 3").unwrap(),
        |_, table| set(table, "name", "'Gone'"),
        |_, table| _ = table.drop_columns(&["name"]).unwrap(),
        |_, table| _ = table.upsert(stream(batch([("id", longs([3])), ("name", texts(["A"]))])), BY_KEY).unwrap(),
        |warehouse, _| Engine::new(warehouse).delete(Mode::Equality, |id| id == 3),
        |warehouse, table| {
            set(table, "copy", "name");
            Engine::new(warehouse).compact();
        },
        |warehouse, table| {
            set(table, "copy", "name");
            table.analyze(None).unwrap();
            index(table, "name");
            Engine::new(warehouse).delete(Mode::CopyOnWrite, |id| id == 3);
        },
        |_, table| {
            table.analyze(None).unwrap();
            index(table, "name");
            table.delete("id = 3").unwrap();
            table.optimize(UNSORTED).unwrap();
        },
        |_, table| {
            let plan = table.update().set("copy", "name").plan().unwrap();
            plan.tasks().iter().for_each(|task| _ = table.run_task(task, None).unwrap());
        },
    ];
    for (number, history) in histories.into_iter().enumerate() {
        eprintln!("history {number}");
        let warehouse = Warehouse::new();
        let table = people(&warehouse, files_of(4).key(["id"]));
        history(&warehouse, &table);
        assert_erases(&warehouse, &table, "id = 3");
    }
}

#[test]
fn a_partition_that_is_named_by_the_value_goes_too() {
    let warehouse = Warehouse::new();
    let table = people(&warehouse, files_of(4).partition_by(["name"]));
    assert_erases(&warehouse, &table, "id = 3");
    let data = warehouse.files().into_iter().find(|file| file.extension().unwrap() == "parquet").unwrap();
    let folders = data.ancestors().nth(2).unwrap().read_dir().unwrap();
    assert!(!folders.map(|folder| folder.unwrap().path()).any(|path| path.to_str().unwrap().contains("SECRET")));
}

#[test]
fn a_tag_that_holds_a_copy_is_named() {
    let warehouse = Warehouse::new();
    let table = people(&warehouse, files_of(4).key(["id"]));
    table.tag("training", None).unwrap();
    table.append(stream(counting(20..21))).unwrap();
    assert_refused(table.erase("id = 3"), "the tag \"training\"");
    assert_eq!(table.erase("id = 20").unwrap().rows, 1);
    assert_eq!(table.at("training").unwrap().count(None).unwrap(), 8);
    table.drop_tag("training").unwrap();
    assert_erases(&warehouse, &table, "id = 3");
}

#[test]
fn a_family_that_denies_access_is_named() {
    let warehouse = Warehouse::new();
    let vault = warehouse.path().join("locked");
    let family = Family::new(["name"]).mode(FamilyMode::Exclusive).location(vault.to_str().unwrap());
    let table = people(&warehouse, files_of(4).key(["id"]).family("pii", family));
    let denied = warehouse.catalog.with_hook(|call| match call.location.contains("/locked") {
        true => Err(icestitch::storage::Error::new(ErrorKind::Denied, call.location, "access denied")),
        false => Ok(()),
    });
    let error = denied.table(NAME).unwrap().erase("id = 3").unwrap_err().to_string();
    assert!(error.contains("locked"), "{error}");
    assert_erases(&warehouse, &table, "id = 3");
}

#[test]
fn a_writer_that_began_earlier_brings_no_copy_back() {
    let writes: [fn(&Table) -> icestitch::Result<()>; 6] = [
        |table| table.update().set("copy", "name").execute().map(drop),
        |table| table.optimize(&["x"]).map(drop),
        |table| table.analyze(None).map(drop),
        |table| table.create_index("name", IndexOptions::default().kind(IndexKind::Btree)).map(drop),
        |table| table.upsert(stream(batch([("id", longs([3])), ("x", longs([-3]))])), BY_KEY).map(drop),
        |table| table.append(stream(counting(20..21))).map(drop),
    ];
    std::thread::scope(|scope| {
        for write in writes {
            scope.spawn(move || {
                let warehouse = Warehouse::new();
                people(&warehouse, files_of(4).key(["id"]));
                let table = overtaken(&warehouse, |other| _ = other.erase("id = 3").unwrap());
                let outcome = write(&table);
                assert!(matches!(outcome, Ok(()) | Err(Error::Conflict(_))), "{outcome:?}");
                assert_eq!(leaks(&warehouse), Vec::<PathBuf>::new());
                assert_eq!(table.count(Some("name like 'Name%'")).unwrap(), 7);
                table.verify().unwrap();
            });
        }
    });
}

#[test]
fn an_optimize_that_read_the_row_and_commits_after_its_delete_is_undone() {
    let warehouse = Warehouse::new();
    let table = people(&warehouse, files_of(100).key(["id"]));
    table.append(stream(counting(20..21))).unwrap();
    let plan = table.plan_optimize(UNSORTED).unwrap();
    let outputs = std::sync::Mutex::new(Some(vec![table.run_optimize_task(&plan.tasks()[0]).unwrap()]));
    let catalog = warehouse.catalog.with_hook(move |call| {
        if (call.operation, call.phase) == (Operation::Commit, Phase::After) {
            outputs.lock().unwrap().take().map(|outputs| plan.commit(outputs).unwrap());
        }
        Ok(())
    });
    assert_erases(&warehouse, &catalog.table(NAME).unwrap(), "id = 3");
}

#[test]
fn a_window_keeps_no_value_of_the_row_in_another() {
    for is_published in [false, true] {
        let warehouse = Warehouse::new();
        let table = people(&warehouse, files_of(4).key(["id"]));
        table.derive("before", "lag(name) over (order by id)").execute().unwrap();
        if is_published {
            table.publish(None).unwrap();
        }
        let copy = |rows: &RecordBatch| Ok(batch([("f", rows["before"].clone())]));
        table.derive_with("f", Some(vec!["before".into()]), copy).execute().unwrap();
        assert_refused(table.erase("id = 3"), "\"f\"");
        table.refresh(&Functions::default().with("f", copy)).unwrap();
        assert_erases(&warehouse, &table, "id = 3");
        assert_eq!(column_where(&table, "id", "f = 'Name 2'"), some([4]));
    }
}

#[test]
fn a_tag_is_named_whatever_has_become_of_the_row_since() {
    type History = fn(&Table);
    let histories: [(History, &str); 3] = [
        (
            |table| {
                table.rename_column("name", "called").unwrap();
                table.delete("id = 3").unwrap();
                table.optimize(UNSORTED).unwrap();
            },
            "called = 'SECRET'",
        ),
        (
            |table| {
                table.upsert(stream(batch([("id", longs([3])), ("name", texts(["New"]))])), BY_KEY).unwrap();
                table.delete("name = 'New'").unwrap();
            },
            "name = 'New'",
        ),
        (
            |table| _ = table.upsert(stream(batch([("id", longs([103])), ("x", longs([3]))])), &["x"]).unwrap(),
            "id = 103",
        ),
    ];
    for (history, condition) in histories {
        let warehouse = Warehouse::new();
        let table = people(&warehouse, files_of(4).key(["id"]).format_version(3));
        table.tag("old", None).unwrap();
        history(&table);
        assert_refused(table.erase(condition), "the tag \"old\"");
    }
    let warehouse = Warehouse::new();
    let table = people(&warehouse, files_of(4).key(["id"]).partition_by(["name"]));
    table.delete("id = 3").unwrap();
    table.tag("with its partition", None).unwrap();
    // The manifest's entry for the removed file still has the name.
    assert_refused(table.erase("id = 3"), "the tag \"with its partition\"");

    let warehouse = Warehouse::new();
    let table = people(&warehouse, files_of(1).key(["id"]));
    table.delete("id = 3").unwrap();
    table.tag("without the row", None).unwrap();
    assert_erases(&warehouse, &table, "id = 3");
}

#[test]
fn a_condition_that_no_row_ever_passed_costs_no_history() {
    let warehouse = Warehouse::new();
    let table = people(&warehouse, files_of(4).key(["id"]).partition_by(["bucket(2, id)"]));
    set(&table, "y", "id");
    index(&table, "name");
    table.delete("id = 1").unwrap();
    table.optimize(UNSORTED).unwrap();
    let files = warehouse.files();
    assert_eq!([table.erase("name = 'Nobody'").unwrap().rows, table.erase("y = 99").unwrap().rows], [0, 0]);
    assert_eq!(warehouse.files(), files);
}
