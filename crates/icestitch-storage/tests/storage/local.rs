use std::io::Write;
use std::sync::{Arc, Mutex};

use icestitch_storage::{Error, ErrorKind, Operation, Phase, Storage, normalize};

use crate::random_bytes;

fn folder() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap().to_owned();
    (folder, path)
}

#[test]
fn ranges_have_the_files_bytes_and_alignment() {
    let (_folder, root) = folder();
    let storage = Storage::default();
    for len in [1000, 9_000_000] {
        let (location, contents) = (format!("file:{root}/a b/50%25#?/{len}"), random_bytes(len, 1));
        storage.write(&location, contents.clone()).unwrap();
        assert!(std::fs::read(format!("{root}/a b/50%25#?/{len}")).unwrap() == contents);
        let file = storage.open(&location).unwrap();
        let parts = file.ranges(&[640..900, 3..700, 5..5]).unwrap();
        assert_eq!(parts, [&contents[640..900], &contents[3..700], &[]]);
        assert_eq!((parts[0].as_ptr().addr() % 64, parts[1].as_ptr().addr() % 64), (0, 3));
        assert_eq!(file.tail(10).unwrap(), (contents.slice(len - 10..), len as u64));
        assert!(file.tail(u64::MAX).unwrap().0 == contents && file.map().unwrap() == contents);
        assert_eq!(file.read(0..len as u64 + 1).unwrap_err().kind(), ErrorKind::Truncated);
    }
}

#[test]
fn a_huge_write_at_any_offset_keeps_its_bytes_in_huge_pages_too() {
    let ((_folder, root), storage) = (folder(), Storage::default());
    let contents = random_bytes(22 << 20, 2);
    for before in [0, 70, 4 << 20] {
        let location = format!("{root}/{before}");
        let mut writer = storage.create(&location).unwrap();
        writer.write_all(&contents[..before]).unwrap();
        writer.write_all(&contents[before..]).unwrap();
        writer.finish().unwrap();
        let map = storage.open(&location).unwrap().map().unwrap();
        [&map[..0], &map[1..9], &map[before..]].into_iter().for_each(icestitch_storage::prefer_huge_pages);
        assert!(map == contents);
    }
}

#[test]
fn a_missing_file_is_named_and_may_be_deleted() {
    let (_folder, root) = folder();
    let (storage, location) = (Storage::default(), format!("{root}/missing"));
    let error = storage.read(&location).unwrap_err();
    assert_eq!((error.kind(), error.location()), (ErrorKind::NotFound, location.as_str()));
    storage.delete(&location).unwrap();
    assert!(!storage.exists(&location).unwrap() && !storage.exists(&root).unwrap());
    assert_eq!(storage.list(&location).unwrap(), []);
    assert_eq!(storage.open(&root).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(storage.open("hdfs://localhost/a").unwrap_err().to_string().contains("hdfs: is not supported"));
}

#[test]
fn a_file_appears_only_when_it_is_finished() {
    let (_folder, root) = folder();
    let (storage, location) = (Storage::default(), format!("{root}/data/a"));
    let mut writer = storage.create(&location).unwrap();
    writer.write_all(&random_bytes(1 << 20, 2)).unwrap();
    assert!(!storage.exists(&location).unwrap());
    drop(writer);
    assert_eq!(storage.list(&root).unwrap(), []);

    storage.write(&location, "old".into()).unwrap();
    storage.write(&location, "newer".into()).unwrap();
    let listed = storage.list(&format!("file://{root}/")).unwrap();
    assert_eq!(
        listed.iter().map(|e| (e.location.clone(), e.size)).collect::<Vec<_>>(),
        [(format!("file://{location}"), 5)]
    );
    assert_eq!(storage.traffic().bytes_written, 8);
}

#[test]
fn a_listing_has_links_to_files_and_does_not_follow_links_to_folders() {
    let (_folder, root) = folder();
    let storage = Storage::default();
    for file in ["table/data/a", "outside/b"] {
        storage.write(&format!("{root}/{file}"), "abc".into()).unwrap();
    }
    for (target, link) in [("outside", "table/out"), ("outside/b", "table/b"), ("gone", "table/c"), ("table", "alias")]
    {
        std::os::unix::fs::symlink(format!("{root}/{target}"), format!("{root}/{link}")).unwrap();
    }
    for table in [format!("{root}/table"), format!("{root}/alias")] {
        let listed: Vec<_> = storage.list(&table).unwrap().into_iter().map(|file| (file.location, file.size)).collect();
        assert_eq!(listed, [(format!("{table}/b"), 3), (format!("{table}/data/a"), 3)]);
    }
}

#[test]
fn spellings_of_one_file_normalize_alike() {
    for spelling in ["/t/a", "file:/t/a", "file:///t/a", "file://localhost/t/a", "/t//./a", "/t/a/"] {
        assert_eq!(normalize(spelling), "/t/a");
    }
    for spelling in ["s3://b/k%20", "s3a://b/k%20", "S3N://b/k%20"] {
        assert_eq!(normalize(spelling), "s3://b/k%20");
    }
    assert_eq!(normalize("wasbs://c@a.blob.core.windows.net/k"), "abfss://c@a.dfs.core.windows.net/k");
    assert_eq!(normalize("./a"), std::env::current_dir().unwrap().join("a").to_str().unwrap());
}

#[test]
fn a_moved_table_maps_its_own_files_and_refuses_others() {
    let (_folder, root) = folder();
    let storage = Storage::default();
    storage.write(&format!("{root}/new/data/a"), "moved".into()).unwrap();
    let moved = storage.relocated(&format!("hdfs://localhost:1{root}/old/"), &format!("{root}/new"));
    for location in
        [format!("hdfs://localhost:1{root}/old/data/a"), format!("{root}/old/data/a"), format!("{root}/new/data/a")]
    {
        assert_eq!(moved.read(&location).unwrap(), "moved");
        assert!(moved.is_local(&location));
    }
    for location in [format!("{root}/new/../old2/a"), format!("{root}/old/../old2/a")] {
        assert!(moved.read(&location).unwrap_err().to_string().contains("outside both folders"));
    }
}

#[test]
fn files_beside_a_moved_folder_are_read_and_only_a_whole_copy_deletes_its_own() {
    let (_folder, root) = folder();
    let (storage, original) = (Storage::default(), format!("{root}/first/raw/a"));
    for warehouse in ["first", "second"] {
        storage.write(&format!("{root}/{warehouse}/raw/a"), warehouse.into()).unwrap();
    }
    let moved_to = |folder: &str| storage.relocated(&format!("{root}/first/ml/t"), &format!("{root}/{folder}"));
    for (folder, contents) in [("first/ml/copy", "first"), ("second/ml/copy", "second")] {
        assert_eq!(moved_to(folder).read(&original).unwrap(), contents);
        assert_eq!(moved_to(folder).delete(&original).unwrap_err().kind(), ErrorKind::Denied);
    }
    let copy = moved_to("second/ml/t");
    assert_eq!(copy.write(&original, "new".into()).unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(copy.delete(&original).unwrap_err().kind(), ErrorKind::Denied, "the file may be unrelated");
    let [in_family, its_copy] =
        ["first", "second"].map(|at| format!("{root}/{at}/vault/0b1e5c5e-7d0c-4a51-9d0e-3f2a6c1b8e47/a"));
    for file in [&in_family, &its_copy] {
        storage.write(file, "secret".into()).unwrap();
    }
    copy.delete(&in_family).unwrap();
    assert!(!storage.exists(&its_copy).unwrap() && storage.exists(&in_family).unwrap());

    let from_bucket = storage.relocated("s3://lake/ml/t", &format!("{root}/first/ml/t"));
    assert_eq!(from_bucket.resolve("s3://lake/raw/a").unwrap(), original);
    assert!(from_bucket.resolve("s3://other/raw/a").is_err());
}

#[test]
fn a_hook_fails_a_write_before_or_after_it_takes_effect() {
    let (_folder, root) = folder();
    for (phase, survives) in [(Phase::Before, false), (Phase::After, true)] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let storage = Storage::default().with_hook(move |call| {
            log.lock().unwrap().push(call.operation);
            match (call.operation, call.phase) == (Operation::Write, phase) {
                true => Err(Error::new(ErrorKind::Full, call.location, "injected")),
                false => Ok(()),
            }
        });
        assert_eq!(storage.write(&format!("{root}/a"), "x".into()).unwrap_err().kind(), ErrorKind::Full);
        assert_eq!(seen.lock().unwrap()[..3], [Operation::Create, Operation::Create, Operation::Write]);
        assert_eq!(storage.list(&root).unwrap().len(), usize::from(survives));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn resident_memory_follows_the_ranges_held_and_few_descriptors_stay_open() {
    let (_folder, root) = folder();
    let location = format!("{root}/sparse");
    std::fs::File::create(&location).unwrap().set_len(400 << 20).unwrap();
    let file = Storage::default().open(&location).unwrap();
    let others: Vec<_> = (0..100).map(|_| Storage::default().open(&location).unwrap()).collect();
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    assert!(
        descriptors.filter(|fd| fd.path().read_link().is_ok_and(|target| target.ends_with("sparse"))).count() <= 64
    );
    drop(others);

    let resident_mib = || {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let line = maps.lines().skip_while(|line| !line.ends_with(&location)).find(|line| line.starts_with("Rss:"));
        line.unwrap().split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    };
    let touch = |mib: u64| {
        let bytes = file.read(mib << 20..(mib + 1) << 20).unwrap();
        assert!(bytes.iter().step_by(4096).all(|&byte| byte == 0));
        bytes
    };
    let picked: Vec<_> = (0..400)
        .flat_map(|mib| file.ranges(&[0, 16_000].map(|at| (mib << 20) + at..(mib << 20) + at + 8000)).unwrap())
        .collect();
    assert!(picked.iter().all(|bytes| bytes[..] == [0; 8000]));
    assert_eq!(resident_mib(), 0);
    let held: Vec<_> = (0..150).map(touch).collect();
    assert!(resident_mib() >= 150);
    drop(held);
    (150..400).for_each(|mib| drop(touch(mib)));
    assert!(resident_mib() <= 80, "{} MiB", resident_mib());
}
