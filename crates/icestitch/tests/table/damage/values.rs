//! Changes one value of a JSON blob at a time. A fuzzer that mutates bytes seldom gets past the parser to try these.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde_json::{Value, json};

use super::invariants::JsonTarget;
use super::{GOLDEN, json_blobs, places};

/// Values of the same type that a reader may not expect.
fn odd_ones(value: &Value) -> Vec<Value> {
    match value {
        Value::Number(number) => {
            let near = number.as_i64().unwrap_or(0);
            let signed = [0, -1, near - 1, near + 1, i32::MAX.into(), u32::MAX.into(), i64::MIN, i64::MAX];
            signed.into_iter().map(Value::from).chain([json!(u64::MAX)]).collect()
        }
        Value::String(_) => ["", "0", "1-2147483647", "AAAA", "////"].map(Value::from).into(),
        Value::Array(items) => {
            vec![json!([]), json!([&items[..], items].concat()), items.iter().rev().cloned().collect()]
        }
        Value::Object(_) => vec![json!({}), Value::Null],
        Value::Bool(truth) => vec![json!(!truth)],
        Value::Null => Vec::new(),
    }
}

/// Each JSON pointer into `value`, with each odd value for it.
fn changes(value: &Value, pointer: &str) -> Vec<(String, Value)> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
        _ => Vec::new(),
    };
    let own = odd_ones(value).into_iter().map(|odd| (pointer.to_owned(), odd));
    own.chain(inner.iter().flat_map(|(key, inner)| changes(inner, &format!("{pointer}/{key}")))).collect()
}

/// Tries at most `most` changes of what lies at `pointer` in the blob of a fuzz target.
fn assert_no_panic(table: &Path, (name, blob_type): (&str, &str), pointer: &str, most: usize) {
    let (target, mut failed) = (JsonTarget::new(table, name), Vec::new());
    let sound: Value = serde_json::from_slice(&json_blobs::newest(table, blob_type).1).unwrap();
    let mut changes = changes(sound.pointer(pointer).unwrap(), pointer);
    fastrand::Rng::with_seed(1).shuffle(&mut changes);
    changes.truncate(most);
    eprintln!("{} values of {name} are tried", changes.len());
    for (pointer, odd) in changes {
        let mut damaged = sound.clone();
        *damaged.pointer_mut(&pointer).unwrap() = odd.clone();
        if catch_unwind(AssertUnwindSafe(|| target.check(damaged.to_string().as_bytes()))).is_err() {
            failed.push(format!("{name}{pointer} = {odd}"));
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn no_odd_value_under_a_valid_checksum_causes_a_panic() {
    for target in json_blobs::TARGETS {
        assert_no_panic(Path::new(GOLDEN), target, "", 30 * places());
    }
}

#[test]
fn no_odd_value_in_the_routing_of_a_tree_causes_a_panic() {
    let table = Path::new(GOLDEN).with_file_name("tree");
    assert_no_panic(&table, ("routing", "ann-routing-v1"), "/shards/0/tree", usize::MAX);
}
