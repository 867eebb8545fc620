//! Against a real S3 server, which `scripts/services` starts.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

use icestitch_storage::{CredentialSource, ErrorKind, PrefixCredentials, Properties, Result, Storage};

use crate::aws_identity::sts_reply;
use crate::proxy::{self, Message};
use crate::{properties, random_bytes};

pub struct Server {
    endpoint: String,
    pub root: String,
}

pub fn variable(name: &str) -> String {
    std::env::var(format!("ICESTITCH_TEST_S3_{name}")).expect("this test must run under scripts/services")
}

fn keys(identity: &str) -> Properties {
    let [id, secret] = ["ACCESS_KEY", "SECRET_KEY"].map(|part| variable(&format!("{identity}{part}")));
    properties(&[("s3.access-key-id", &id), ("s3.secret-access-key", &secret)])
}

impl Server {
    pub fn find() -> Self {
        let unique = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos();
        Self { endpoint: variable("ENDPOINT"), root: format!("s3://{}/storage-{unique}", variable("BUCKET")) }
    }

    pub fn storage(&self) -> Storage {
        Storage::new(keys("")).with_properties(properties(&[("s3.endpoint", &self.endpoint)]))
    }

    pub fn behind(&self, handle: impl Fn(Message, &str) -> Option<Message> + Send + Sync + 'static) -> Storage {
        let endpoint = self.endpoint.clone();
        let proxy = proxy::serve(move |request| handle(request, &endpoint));
        self.storage().with_properties(properties(&[("s3.endpoint", &proxy), ("s3.retry.num-retries", "2")]))
    }
}

#[test]
#[ignore = "needs the services"]
fn keys_are_literal_text_and_listing_gives_them_back() {
    let server = Server::find();
    let (storage, root) = (server.storage(), server.root.replace("s3:", "s3a:"));
    let mut locations =
        ["a b/c=d%2Fe", "a b/c=d/e", "hash#mark?x=1", "plus+&<name>", "名前"].map(|key| format!("{root}/{key}"));
    locations.sort();
    for location in &locations {
        storage.write(location, location.clone().into()).unwrap();
    }
    storage.write(&format!("{root}-sibling/a"), "x".into()).unwrap();
    assert_eq!(storage.list(&root).unwrap().into_iter().map(|entry| entry.location).collect::<Vec<_>>(), locations);
    for location in &locations {
        assert_eq!(storage.read(location).unwrap(), location.as_bytes());
        storage.delete(location).unwrap();
        storage.delete(location).unwrap();
        assert!(!storage.exists(location).unwrap());
        assert_eq!(storage.read(location).unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(storage.list(&root).unwrap(), []);
}

#[test]
#[ignore = "needs the services"]
fn a_listing_goes_past_the_first_page() {
    let server = Server::find();
    let storage = server.storage();
    let write = |index| storage.write(&format!("{}/{index:04}", server.root), "".into()).unwrap();
    icestitch_storage::io_pool().scope(|scope| (0..1010).for_each(|index| scope.spawn(move |_| write(index))));
    assert_eq!(storage.list(&server.root).unwrap().len(), 1010);
}

#[test]
#[ignore = "needs the services"]
fn ranges_are_merged_aligned_and_then_served_from_the_cache() {
    let server = Server::find();
    let seen = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&seen);
    let storage = server.behind(move |request, real| {
        count.fetch_add(1, SeqCst);
        Some(request.forward(real))
    });
    let (location, contents) = (format!("{}/wide", server.root), random_bytes(1_000_000, 1));
    server.storage().write(&location, contents.clone()).unwrap();
    let file = storage.open(&location).unwrap();
    assert_eq!((seen.load(SeqCst), file.map()), (0, None));

    let ranges = [500_003..520_000, 64..10_000, 10_100..20_000, 15_000..16_000, 9..9];
    let check = |file: &icestitch_storage::File| {
        for (range, bytes) in ranges.iter().zip(file.ranges(&ranges).unwrap()) {
            assert!(bytes == contents[range.start as usize..range.end as usize]);
            assert!(bytes.is_empty() || bytes.as_ptr().addr() % 64 == range.start as usize % 64);
        }
        assert_eq!(file.tail(100).unwrap(), (contents.slice(999_900..), 1_000_000));
    };
    check(&file);
    let traffic = storage.traffic();
    assert_eq!((seen.load(SeqCst), traffic.requests, traffic.bytes_read), (3, 3, 19_997 + 19_936 + 100));
    check(&storage.open(&location).unwrap());
    assert_eq!(seen.load(SeqCst), 3);
    check(&storage.uncached().open(&location).unwrap());
    assert_eq!(seen.load(SeqCst), 6);

    server.storage().write(&location, "replaced".into()).unwrap();
    assert_eq!(storage.read(&location).unwrap(), "replaced");
}

#[test]
#[ignore = "needs the services"]
fn distant_ranges_are_in_flight_together() {
    let server = Server::find();
    server.storage().write(&server.root, random_bytes(800_000, 5)).unwrap();
    let (arrived, changed) = (Mutex::new(0), Condvar::new());
    let storage = server.behind(move |request, real| {
        let mut count = arrived.lock().unwrap();
        *count += 1;
        changed.notify_all();
        let alone =
            changed.wait_timeout_while(count, Duration::from_secs(20), |count| *count < 8).unwrap().1.timed_out();
        Some(if alone { Message::reply(400, "") } else { request.forward(real) })
    });
    let ranges: Vec<_> = (0..8).map(|index| index * 100_000..index * 100_000 + 1000).collect();
    storage.open(&server.root).unwrap().ranges(&ranges).unwrap();
    assert_eq!(storage.traffic().bytes_read, 8000);
}

#[test]
#[ignore = "needs the services"]
fn short_files_and_absurd_ranges_are_not_a_problem() {
    let server = Server::find();
    let storage = server.storage().uncached();
    for len in [0, 10] {
        let (location, contents) = (format!("{}/{len}", server.root), random_bytes(len, 2));
        storage.write(&location, contents.clone()).unwrap();
        assert_eq!(storage.open(&location).unwrap().tail(64 << 10).unwrap(), (contents.clone(), len as u64));
        assert_eq!(storage.read(&location).unwrap(), contents);
        for range in [5..11, 50..60, 0..1 << 50, u64::MAX - 1..u64::MAX] {
            let error = storage.open(&location).unwrap().read(range.clone()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Truncated, "{len} {range:?}: {error}");
        }
    }
}

#[test]
#[ignore = "needs the services"]
fn a_big_file_goes_in_parts_and_a_dropped_one_is_aborted() {
    let server = Server::find();
    let log = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&log);
    let storage = server.behind(move |request, real| {
        let class = request.header("x-amz-storage-class").unwrap_or("-");
        seen.lock().unwrap().push(format!("{} {class}", request.line.split(' ').next().unwrap()));
        Some(request.forward(real))
    });
    let storage = storage.with_properties(properties(&[("s3.write.storage-class", "STANDARD_IA")]));
    let (location, contents) = (format!("{}/big", server.root), random_bytes((16 << 20) + 1, 3));

    let mut writer = storage.create(&location).unwrap();
    contents.chunks(1_000_003).for_each(|chunk| writer.write_all(chunk).unwrap());
    assert_eq!(writer.finish().unwrap(), contents.len() as u64);
    assert_eq!(*log.lock().unwrap(), ["POST STANDARD_IA", "PUT -", "PUT -", "PUT -", "POST -"]);
    assert!(server.storage().open(&location).unwrap().read(1..contents.len() as u64).unwrap() == contents[1..]);

    let mut writer = storage.create(&format!("{location}-dropped")).unwrap();
    writer.write_all(&contents[..9 << 20]).unwrap();
    drop(writer);
    assert!(log.lock().unwrap().contains(&"DELETE -".to_owned()));
    assert_eq!(storage.list(&server.root).unwrap().len(), 1);
}

#[test]
#[ignore = "needs the services"]
fn throttling_and_broken_connections_are_retried() {
    let server = Server::find();
    let (location, contents) = (format!("{}/flaky", server.root), random_bytes(100_000, 4));
    let attempts = AtomicUsize::new(0);
    let storage = server.behind(move |request, real| match attempts.fetch_add(1, SeqCst) {
        0 => Some(Message::reply(503, "<Error><Code>SlowDown</Code></Error>")),
        2 => None,
        3 => Some(request.forward(real)).map(|reply| Message { body: reply.body[..1000].to_vec(), ..reply }),
        _ => Some(request.forward(real)),
    });
    storage.write(&location, contents.clone()).unwrap();
    assert!(storage.open(&location).unwrap().read(10..90_000).unwrap() == contents[10..90_000]);
}

#[test]
#[ignore = "needs the services"]
fn a_denied_identity_gets_nothing_from_the_cache_and_a_bucket_can_have_its_own_keys() {
    let server = Server::find();
    let vault = variable("DENIED_BUCKET");
    let location = server.root.replacen(&variable("BUCKET"), &vault, 1);
    let admin = server.storage();
    admin.write(&location, "private".into()).unwrap();
    admin.read(&location).unwrap();

    let restricted = admin.with_properties(keys("RESTRICTED_"));
    for error in [restricted.read(&location).unwrap_err(), restricted.delete(&location).unwrap_err()] {
        assert_eq!((error.kind(), error.location()), (ErrorKind::Denied, location.as_str()));
    }
    let own = keys("").into_iter().map(|(key, value)| (key.replace("s3.", &format!("s3.bucket.{vault}.")), value));
    assert_eq!(restricted.with_properties(own.collect()).read(&location).unwrap(), "private");
}

struct Vending {
    root: String,
    fetches: AtomicUsize,
}

impl CredentialSource for Vending {
    fn fetch(&self) -> Result<Vec<PrefixCredentials>> {
        self.fetches.fetch_add(1, SeqCst);
        let shorter = PrefixCredentials { prefix: "s3://".into(), properties: wrong_keys() };
        Ok(vec![PrefixCredentials { prefix: format!("{}/", self.root), properties: keys("") }, shorter])
    }
}

fn wrong_keys() -> Properties {
    properties(&[("s3.access-key-id", "nobody"), ("s3.secret-access-key", "not the secret")])
}

#[test]
#[ignore = "needs the services"]
fn vended_credentials_are_renewed_when_they_expire_or_are_refused() {
    let server = Server::find();
    for (expiry, requests) in [(Some("1000"), 1), (None, 2)] {
        let source = Arc::new(Vending { root: server.root.clone(), fetches: AtomicUsize::new(0) });
        let mut stale = PrefixCredentials { prefix: server.root.clone(), properties: wrong_keys() };
        stale.properties.extend(expiry.map(|time| ("s3.session-token-expires-at-ms".to_owned(), time.to_owned())));
        let storage = Storage::new(properties(&[("s3.endpoint", &server.endpoint)]));
        let storage = storage.with_credentials(vec![stale], Arc::clone(&source) as _);
        server.storage().write(&format!("{}/a", server.root), "x".into()).unwrap();

        assert_eq!(storage.read(&format!("{}/a", server.root)).unwrap(), "x");
        assert_eq!((source.fetches.load(SeqCst), storage.traffic().requests), (1, requests));
        assert_eq!(storage.read(&format!("{}-other/a", server.root)).unwrap_err().kind(), ErrorKind::Denied);
    }
}

#[test]
#[ignore = "needs the services"]
fn a_role_is_assumed_once_and_its_keys_sign_the_requests() {
    let server = Server::find();
    let calls = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&calls);
    let sts = proxy::serve(move |request| {
        count.fetch_add(1, SeqCst);
        assert!(request.header("authorization").unwrap().contains("Credential=nobody/"));
        assert!(String::from_utf8_lossy(&request.body).contains("RoleArn=arn%3Aaws%3Aiam%3A%3A1%3Arole%2Freader"));
        let (id, secret) = (variable("ACCESS_KEY"), variable("SECRET_KEY"));
        Some(sts_reply("AssumeRole", [&id, &secret, ""]))
    });
    let role = properties(&[("sts.endpoint", &sts), ("client.role-arn", "arn:aws:iam::1:role/reader")]);
    let storage = server.storage().with_properties(wrong_keys()).with_properties(role);
    storage.write(&server.root, "x".into()).unwrap();
    assert_eq!((storage.read(&server.root).unwrap(), calls.load(SeqCst)), ("x".into(), 1));
}

#[test]
fn failures_have_a_kind_name_the_place_and_hold_no_secret() {
    const TOKEN: &str = "a-session-token-that-must-stay-secret";
    let refusal = |code| format!("<Error><Code>{code}</Code><Message>No {TOKEN}</Message><Token-0>{TOKEN}</Token-0>");
    for (reply, kind, words) in [
        (Some(Message::reply(403, refusal("InvalidObjectState"))), ErrorKind::Archived, "restored"),
        (Some(Message::reply(400, refusal("ExpiredToken"))), ErrorKind::Denied, "ExpiredToken"),
        (Some(Message::reply(404, refusal("NoSuchBucket"))), ErrorKind::Invalid, "NoSuchBucket"),
        (Some(Message::reply(503, refusal("SlowDown"))), ErrorKind::Unreachable, "503"),
        (Some(Message::reply(301, "")), ErrorKind::Invalid, "s3.region"),
        (None, ErrorKind::Unreachable, "no reply from http://127.0.0.1"),
    ] {
        let endpoint = proxy::serve(move |_| reply.clone());
        let settings = [("s3.endpoint", endpoint.as_str()), ("s3.session-token", TOKEN), ("s3.retry.num-retries", "1")];
        let storage = Storage::new(wrong_keys()).with_properties(properties(&settings));
        let error = storage.read("s3://bucket/key").unwrap_err();
        let shown = format!("{error} {error:?} {storage:?}");
        assert!(error.kind() == kind && shown.contains("s3://bucket/key") && shown.contains(words), "{shown}");
        assert!(!shown.contains(TOKEN), "{shown}");
    }
}

#[test]
fn bad_settings_and_locations_are_refused_before_any_request() {
    let endpoint = proxy::serve(|_| Some(Message::reply(404, "")));
    for (location, key, value) in [
        ("s3://bucket/key", "s3.endpoint", "http://not a host"),
        ("s3://bucket/key", "s3.session-token", "two\nlines"),
        ("s3://bucket/key", "s3.region", "a/b"),
        ("s3://bucket/key", "s3.request-timeout", "-1"),
        ("s3://bucket/key", "s3.multipart.part-size-bytes", "1000"),
        ("s3://bucket/a//b", "", ""),
        ("s3://bucket/a/../b", "", ""),
        ("s3://a bucket/key", "", ""),
        ("s3:///key", "", ""),
    ] {
        let storage =
            Storage::new(wrong_keys()).with_properties(properties(&[("s3.endpoint", &endpoint), (key, value)]));
        assert_eq!(storage.read(location).unwrap_err().kind(), ErrorKind::Invalid, "{location} {key}");
    }
}

#[test]
#[ignore = "needs the services"]
fn many_files_are_read_in_order_and_a_missing_one_is_named() {
    let server = Server::find();
    let (storage, folder) = (server.storage(), tempfile::tempdir().unwrap());
    let mut locations: Vec<_> = (0..70).map(|number| format!("{}/{number}", server.root)).collect();
    locations.insert(3, format!("{}/local", folder.path().display()));
    let locations: Vec<&str> = locations.iter().map(String::as_str).collect();
    locations.iter().for_each(|location| storage.write(location, location.to_string().into()).unwrap());
    storage.read(locations[5]).unwrap();
    assert_eq!(storage.read_all(&locations).unwrap(), locations);

    let missing = format!("{}/missing", server.root);
    let error = server.storage().read_all(&[locations[0], &missing]).unwrap_err();
    assert_eq!((error.kind(), error.location()), (ErrorKind::NotFound, missing.as_str()));
}
