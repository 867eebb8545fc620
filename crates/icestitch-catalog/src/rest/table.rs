//! Turns a server's description of a table into a loaded table, with the credentials that came with it.

use std::sync::Arc;

use icestitch_metadata::TableMetadata;
use icestitch_storage::{CredentialSource, ErrorKind, PrefixCredentials, Properties, Storage};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::client::{Client, Request};
use super::reply::Reply;
use super::{RestCatalog, routes};
use crate::table::TableSession;
use crate::{Error, LoadedTable, Result, TableName};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Description<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

/// Whether a property is part of a short-lived credential, or gives its expiry.
fn is_vended(key: &str) -> bool {
    let s3 = ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"];
    s3.iter().chain(&["gcs.oauth2.token", "adls.sas-token", "adls.token"]).any(|start| key.starts_with(start))
}

impl Description<'_> {
    fn parse_metadata(&self, reply: &Reply) -> Result<Arc<TableMetadata>> {
        let json = reply.body.slice_ref(self.metadata.get().as_bytes());
        Ok(Arc::new(TableMetadata::parse_bytes(json).map_err(|error| Error::metadata(&reply.request, error))?))
    }

    fn location(&self, reply: &Reply) -> Result<String> {
        let location = self.metadata_location.clone().filter(|location| !location.is_empty());
        location.ok_or_else(|| Error::Failed(format!("{} answered without a metadata-location", reply.request)))
    }

    /// Older servers put credentials in the table's configuration, where they hold for every location.
    fn credentials(&self) -> Vec<PrefixCredentials> {
        let general = self.config.iter().filter(|config| config.keys().any(|key| is_vended(key)));
        let general = general.map(|config| (String::new(), config.clone()));
        let specific = self.storage_credentials.iter().flatten().map(|c| (c.prefix.clone(), c.config.clone()));
        general.chain(specific).map(|(prefix, properties)| PrefixCredentials { prefix, properties }).collect()
    }
}

pub(super) fn plans_scans(config: &Properties) -> Option<bool> {
    config.get("scan-planning-mode").map(|mode| mode.eq_ignore_ascii_case("server"))
}

fn session(reply: &Reply, token: Option<String>) -> Option<Arc<TableSession>> {
    Some(Arc::new(TableSession { etag: reply.header(http::header::ETAG).map(str::to_owned), token }))
}

impl RestCatalog {
    pub(super) fn loaded(
        &self,
        storage: &Storage,
        name: &TableName,
        reply: &Reply,
        known: Option<&LoadedTable>,
    ) -> Result<LoadedTable> {
        let description: Description<'_> = reply.json()?;
        if description.config.as_ref().and_then(plans_scans).unwrap_or(self.plans_scans) {
            let cause =
                "has scan-planning-mode=server, by which the catalog may hide rows, and icestitch plans its own scans";
            return Err(Error::Invalid(format!("the table {name} {cause}; ask for scan-planning-mode=client")));
        }
        let metadata_location = description.location(reply)?;
        // Some servers name files `v1.metadata.json`, so a table that was dropped and made again repeats a location.
        let is_same = |known: &&LoadedTable| {
            known.metadata_location == metadata_location && description.metadata.get().contains(known.metadata.uuid())
        };
        let metadata = match known.filter(is_same) {
            Some(known) => Arc::clone(&known.metadata),
            None => description.parse_metadata(reply)?,
        };
        let mut config = description.config.clone().unwrap_or_default();
        let session = session(reply, config.remove("token"));
        // Storage renews its own credentials, so it can stay, with its connections, while the table is the same one.
        let is_same_place = |known: &&LoadedTable| {
            (known.metadata.uuid(), known.metadata.location()) == (metadata.uuid(), metadata.location())
        };
        if let Some(known) = known.filter(is_same_place) {
            return Ok(LoadedTable { session, ..LoadedTable::new(metadata, metadata_location, known.storage.clone()) });
        }
        config.retain(|key, _| !is_vended(key));
        let mut storage = storage.with_properties(config);
        let credentials = description.credentials();
        if !credentials.is_empty() {
            let mut url = self.routes.table(name)?;
            routes::add_query(&mut url, "snapshots", "refs");
            storage =
                storage.with_credentials(credentials, Arc::new(Renewal { client: Arc::clone(&self.client), url }));
        }
        Ok(LoadedTable { session, ..LoadedTable::new(metadata, metadata_location, storage) })
    }
}

pub(super) fn committed(base: &LoadedTable, reply: &Reply) -> Result<LoadedTable> {
    let description: Description<'_> = reply.json()?;
    let table =
        LoadedTable::new(description.parse_metadata(reply)?, description.location(reply)?, base.storage.clone());
    Ok(LoadedTable {
        session: session(reply, base.session.as_ref().and_then(|session| session.token.clone())),
        ..table
    })
}

/// Gets new credentials by loading the table again, which every server that vends them supports.
struct Renewal {
    client: Arc<Client>,
    url: Url,
}

impl CredentialSource for Renewal {
    fn fetch(&self) -> icestitch_storage::Result<Vec<PrefixCredentials>> {
        let reply = self.client.send(Request::get(self.url.clone())).and_then(Reply::success);
        reply.and_then(|reply| Ok(reply.json::<Description<'_>>()?.credentials())).map_err(|error| {
            let kind = if matches!(error, Error::Unreachable(_)) { ErrorKind::Unreachable } else { ErrorKind::Denied };
            icestitch_storage::Error::new(kind, &self.client.place, format!("it vends no new credentials: {error}"))
        })
    }
}
