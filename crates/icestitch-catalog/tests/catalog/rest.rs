//! Against a real REST catalog, which `scripts/services` starts. A proxy adds what that server lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};

use icestitch_catalog::{Catalog, CatalogOptions, Error};
use serde_json::{Value, json};

use crate::proxy::{self, Message};
use crate::{contract, definition, folder, name, needs, options, set, unique, with_s3};

pub const URI: &str = "ICESTITCH_TEST_REST_URI";

pub fn settings(uri: &str, properties: &[(&str, &str)]) -> CatalogOptions {
    CatalogOptions { warehouse: std::env::var("ICESTITCH_TEST_REST_WAREHOUSE").ok(), ..options(uri, properties) }
}

fn edited(reply: Message, edit: impl FnOnce(&mut Value)) -> Message {
    let mut body = serde_json::from_slice(&reply.body).unwrap();
    edit(&mut body);
    Message::reply(200, body)
}

fn is_load(request: &Message, reply: &Message) -> bool {
    request.line.starts_with("GET") && request.line.contains("/tables/") && reply.line.contains("200")
}

#[test]
#[ignore = "needs the services"]
fn keeps_the_contract() {
    let uri = needs(URI);
    let catalog = Catalog::connect(with_s3(settings(&uri, &[]))).unwrap();
    contract::tables_are_created_changed_and_dropped(&catalog, &unique());
    contract::a_fault_around_the_swap_says_whether_it_may_have_happened(&catalog, &unique());
    contract::forked_children_commit_while_the_parent_reads(&catalog, &unique());
}

#[test]
#[ignore = "needs the services"]
fn nested_namespaces_are_created_and_listed() {
    let uri = needs(URI);
    let (catalog, table) = (Catalog::connect(settings(&uri, &[])).unwrap(), name(&format!("{}.inner.t", unique())));
    let base = catalog.create_table(&table, definition()).unwrap();
    catalog.commit(&table, &base, &[], &set("a", "b")).unwrap();
    assert_eq!(catalog.list_namespaces(&table.namespace()[..1]).unwrap(), [table.namespace()]);
    assert!(catalog.list_tables(&[]).unwrap().contains(&table));
}

#[test]
#[ignore = "needs the services"]
fn a_commit_is_sent_once_and_its_status_says_whether_it_may_have_happened() {
    let uri = needs(URI);
    let (status, posts) = (Arc::new(AtomicU16::new(0)), Arc::new(AtomicUsize::new(0)));
    let (chosen, count) = (Arc::clone(&status), Arc::clone(&posts));
    let proxy = proxy::serve(move |request| {
        if !(request.line.starts_with("POST") && request.line.contains("/tables/")) {
            return Some(request.forward(&uri));
        }
        count.fetch_add(1, SeqCst);
        match chosen.load(SeqCst) {
            0 => Some(request.forward(&uri)).filter(|reply| !reply.line.contains("200")),
            status => Some(Message::reply(status, json!({"error": {"message": "the reason"}}))),
        }
    });
    let (catalog, table) = (Catalog::connect(settings(&proxy, &[])).unwrap(), name(&format!("{}.t", unique())));
    let base = catalog.create_table(&table, definition()).unwrap();
    let commit = |code| {
        status.store(code, SeqCst);
        let error = catalog.commit(&table, &base, &[], &set("a", "b")).unwrap_err();
        // A conflict proves that nothing happened, so only that is tried again.
        assert_eq!(posts.swap(0, SeqCst), if code == 409 { 3 } else { 1 }, "{code}");
        error
    };
    for code in [200, 408, 500, 502, 503, 504] {
        assert!(matches!(commit(code), Error::CommitUnknown(_)), "{code}");
    }
    assert!(matches!(commit(400), Error::Invalid(text) if text.contains("the reason") && text.contains(&proxy)));
    assert!([401, 403, 419].into_iter().all(|code| matches!(commit(code), Error::Denied(_))));
    assert!(matches!(commit(404), Error::NoSuchTable(_)));
    assert!(
        matches!(commit(409), Error::Failed(text) if text.contains("has not changed: ") && text.contains("the reason"))
    );

    assert!(matches!(commit(0), Error::CommitUnknown(_)));
    assert_eq!(catalog.reload(&table, &base).unwrap().metadata.property("a"), Some("b"));
    assert!(matches!(commit(400), Error::Conflict(_)), "a refusal of a stale commit is worth preparing again");
}

#[test]
#[ignore = "needs the services"]
fn a_throttled_commit_is_sent_again() {
    let uri = needs(URI);
    let posts = AtomicUsize::new(0);
    let proxy = proxy::serve(move |request| {
        let is_commit = request.line.starts_with("POST") && request.line.contains("/tables/");
        let is_throttled = is_commit && posts.fetch_add(1, SeqCst) == 0;
        Some(if is_throttled { Message::reply(429, "") } else { request.forward(&uri) })
    });
    let (catalog, table) = (Catalog::connect(settings(&proxy, &[])).unwrap(), name(&format!("{}.t", unique())));
    let base = catalog.create_table(&table, definition()).unwrap();
    assert_eq!(catalog.commit(&table, &base, &[], &set("a", "b")).unwrap().metadata.property("a"), Some("b"));
}

#[test]
#[ignore = "needs the services"]
fn the_prefix_is_used_reads_are_retried_and_listings_go_past_empty_pages() {
    let uri = needs(URI);
    let namespace = unique();
    let tables = ["a", "b", "c"].map(|table| name(&format!("{namespace}.{table}")));
    let direct = Catalog::connect(settings(&uri, &[])).unwrap();
    tables.iter().for_each(|table| drop(direct.create_table(table, definition()).unwrap()));
    let requests = AtomicUsize::new(0);
    let proxy = proxy::serve(move |mut request| {
        match requests.fetch_add(1, SeqCst) {
            0 => return Some(Message::reply(200, json!({"overrides": {"prefix": "a%2Fb/c"}}))),
            1 => return Some(Message::reply(503, "")),
            2 => return None,
            _ => {}
        }
        let target = request.line.split(' ').nth(1).unwrap().strip_prefix("/v1/a%2Fb/c").unwrap().to_owned();
        let (path, page) =
            target.split_once("?pageToken=%2B%26").map_or((&*target, 0), |(p, n)| (p, n.parse().unwrap()));
        request.line = format!("GET /v1{path} HTTP/1.1");
        Some(edited(request.forward(&uri), |body| {
            // Every other page is empty.
            body["identifiers"] = if page % 2 == 0 { json!([body["identifiers"][page / 2]]) } else { json!([]) };
            body["next-page-token"] = (page < 4).then(|| format!("+&{}", page + 1)).into();
        }))
    });
    let catalog = Catalog::connect(settings(&proxy, &[("prefix", "overridden")])).unwrap();
    assert_eq!(catalog.list_tables(&[namespace]).unwrap(), tables);
}

#[test]
#[ignore = "needs the services"]
fn vended_credentials_reach_the_files_and_are_renewed_and_an_etag_saves_the_reload() {
    let uri = needs(URI);
    let table = name(&format!("{}.t", unique()));
    Catalog::connect(settings(&uri, &[])).unwrap().create_table(&table, definition()).unwrap();
    let s3 = with_s3(options("", &[])).properties;
    let loads = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&loads);
    let proxy = proxy::serve(move |request| {
        let reply = request.forward(&uri);
        if !is_load(&request, &reply) {
            return Some(reply);
        }
        if request.header("if-none-match") == Some("\"1\"") {
            return Some(Message::reply(304, ""));
        }
        assert_eq!(request.header("x-iceberg-access-delegation"), Some("vended-credentials"));
        let mut reply = edited(reply, |body| {
            let secret = if count.fetch_add(1, SeqCst) == 0 { "revoked" } else { &s3["s3.secret-access-key"] };
            let keys = json!({"s3.access-key-id": s3["s3.access-key-id"], "s3.secret-access-key": secret});
            body["storage-credentials"] = json!([{"prefix": body["metadata"]["location"], "config": keys}]);
            body["config"] = json!({"s3.endpoint": s3["s3.endpoint"]});
        });
        reply.headers.push(("etag".into(), "\"1\"".into()));
        Some(reply)
    });
    let endpoint = std::env::var("ICESTITCH_TEST_S3_ENDPOINT").unwrap();
    let catalog = Catalog::connect(settings(&proxy, &[("s3.endpoint", &endpoint)])).unwrap();
    let loaded = catalog.load_table(&table).unwrap();
    let loaded = catalog.reload(&table, &loaded).unwrap();
    assert_eq!(loads.load(SeqCst), 1);
    assert!(loaded.storage.read(&loaded.metadata_location).unwrap().starts_with(b"{"));
    assert_eq!(loads.load(SeqCst), 2);
}

#[test]
#[ignore = "needs the services"]
fn renaming_and_registering_send_what_the_specification_says() {
    let uri = needs(URI);
    let namespace = unique();
    let (old, new) = (name(&format!("{namespace}.old")), name(&format!("{namespace}.new")));
    let (sender, requests) = std::sync::mpsc::channel();
    // The real server has neither route.
    let proxy =
        proxy::serve(move |request| match request.line.contains("/rename") || request.line.contains("/register") {
            true => sender.send(request).ok().map(|()| Message::reply(409, "")),
            false => Some(request.forward(&uri)),
        });
    let catalog = Catalog::connect(with_s3(settings(&proxy, &[]))).unwrap();
    let created = catalog.create_table(&old, definition()).unwrap();
    let sent = || serde_json::from_slice::<Value>(&requests.recv().unwrap().body).unwrap();

    assert!(matches!(catalog.rename_table(&old, &new), Err(Error::TableExists(_))));
    let identifier = |name| json!({"namespace": [namespace], "name": name});
    assert_eq!(sent(), json!({"source": identifier("old"), "destination": identifier("new")}));
    assert!(matches!(catalog.register_table(&new, created.metadata.location()), Err(Error::TableExists(_))));
    assert_eq!(sent(), json!({"name": "new", "metadata-location": created.metadata_location}));

    let (_folder, copy) = folder();
    let json = created.storage.read(&created.metadata_location).unwrap();
    created.storage.write(&format!("{copy}/metadata/v1.metadata.json"), json).unwrap();
    assert!(matches!(catalog.register_table(&new, &copy), Err(Error::Invalid(text)) if text.contains("moved")));
}

#[test]
fn a_server_that_is_silent_or_is_not_a_catalog_is_named() {
    let silent = proxy::serve(|_| None);
    assert!(matches!(Catalog::connect(options(&silent, &[])), Err(Error::Unreachable(text)) if text.contains(&silent)));
    let website = proxy::serve(|_| Some(Message::reply(200, "<html>")));
    assert!(matches!(Catalog::connect(options(&website, &[])), Err(Error::Failed(text)) if text.contains(&website)));
}
