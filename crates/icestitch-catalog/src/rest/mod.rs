//! Iceberg's REST catalog protocol.

mod auth;
mod client;
mod reply;
mod routes;
#[cfg(feature = "s3")]
mod sigv4;
mod table;
mod transport;

use std::collections::HashSet;
use std::sync::Arc;

use http::Method;
use icestitch_metadata::{NewTable, Requirement, TableMetadata, Update};
use icestitch_storage::{Properties, Storage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::client::{Client, Request};
use self::routes::Routes;
use crate::backend::{Backend, Commit, swap, unless_refused};
use crate::{Error, LoadedTable, Result, TableName, name};

const PURGE: &str = "rest.purge-on-drop";

pub(crate) struct RestCatalog {
    client: Arc<Client>,
    routes: Routes,
    page_size: Option<String>,
    purges: bool,
    plans_scans: bool,
}

#[derive(Deserialize)]
struct ServerConfig {
    defaults: Option<Properties>,
    overrides: Option<Properties>,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(alias = "namespaces", alias = "identifiers")]
    items: Option<Vec<T>>,
    #[serde(rename = "next-page-token")]
    next: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Identifier {
    namespace: Vec<String>,
    name: String,
}

impl From<&TableName> for Identifier {
    fn from(table: &TableName) -> Self {
        Self { namespace: table.namespace().to_vec(), name: table.name().to_owned() }
    }
}

#[derive(Serialize)]
struct CommitRequest<'a> {
    identifier: Identifier,
    requirements: Vec<Requirement>,
    updates: &'a [Update],
}

impl RestCatalog {
    /// Asks the server for its settings, and merges them into `properties`.
    pub(crate) fn connect(properties: &mut Properties) -> Result<Self> {
        let routes = Routes::new(properties)?;
        let mut client = Client::new(properties, &routes)?;
        let reply = client.send(Request::get(routes.config(properties.get("warehouse"))))?;
        let config: ServerConfig = reply.success()?.json()?;
        let mut merged = config.defaults.unwrap_or_default();
        merged.extend(properties.clone());
        merged.extend(config.overrides.unwrap_or_default());

        let routes = Routes::new(&merged)?;
        if !Client::is_alike(properties, &merged) {
            client = Client::new(&merged, &routes)?;
        }
        *properties = merged;
        Ok(Self {
            client: Arc::new(client),
            routes,
            page_size: properties.get("rest-page-size").cloned(),
            purges: crate::config::flag(properties, PURGE) == Some(true),
            plans_scans: table::plans_scans(properties) == Some(true),
        })
    }

    fn list<T: DeserializeOwned>(&self, url: &url::Url, namespace: &[String]) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut seen = HashSet::new();
        let mut token = None;
        loop {
            let mut url = url.clone();
            // A page size asks for paging, which starts with an empty token. Some servers page without being asked.
            if let Some(token) = token.as_deref().or(self.page_size.as_ref().map(|_| "")) {
                routes::add_query(&mut url, "pageToken", token);
            }
            if let Some(size) = &self.page_size {
                routes::add_query(&mut url, "pageSize", size);
            }
            let reply = self.client.send(Request::get(url))?;
            if reply.status == 404 && !namespace.is_empty() {
                return Err(Error::NoSuchNamespace(name::display(namespace)));
            }
            let page: Page<T> = reply.success()?.json()?;
            // An empty page is not the end: only a missing token is.
            items.extend(page.items.unwrap_or_default());
            token = page.next.filter(|next| !next.is_empty());
            match &token {
                None => return Ok(items),
                Some(token) if seen.insert(token.clone()) => {}
                Some(_) => return Err(Error::Failed(format!("{} repeats a page of its listing", self.client.place))),
            }
        }
    }

    /// A refusal counts as present: someone who may not look at a namespace may still be allowed to use its tables.
    fn is_missing(&self, namespace: &[String]) -> Result<bool> {
        Ok(self.client.send(Request::get(self.routes.namespace(namespace)?))?.status == 404)
    }

    fn ensure_namespace(&self, namespace: &[String]) -> Result<()> {
        for depth in 1..=namespace.len() {
            let levels = &namespace[..depth];
            if !self.is_missing(levels)? {
                continue;
            }
            let request = Request::post(self.routes.namespaces(&[]), &json!({"namespace": levels, "properties": {}}))?;
            let reply = self.client.send(Request { is_repeatable: true, ..request })?;
            if reply.status != 409 {
                reply.success()?;
            }
        }
        Ok(())
    }

    /// Sends a request that gives `name` a table.
    fn add(&self, storage: &Storage, name: &TableName, request: Request) -> Result<LoadedTable> {
        self.ensure_namespace(name.namespace())?;
        // Some servers answer a repeated creation with the table that exists.
        if self.exists(name)? {
            return Err(Error::TableExists(name.clone()));
        }
        swap(storage, name, || {
            let reply = self.client.send(request)?;
            if reply.status == 409 {
                return Err(Error::TableExists(name.clone()));
            }
            self.loaded(storage, name, &reply.success()?, None).map_err(Error::unknown)
        })
    }
}

impl Backend for RestCatalog {
    fn load(&self, storage: &Storage, name: &TableName, known: Option<&LoadedTable>) -> Result<LoadedTable> {
        let etag = known.and_then(|known| known.session.as_ref()?.etag.clone());
        let reply = self.client.send(Request { etag, ..Request::get(self.routes.table(name)?) })?;
        match (reply.status, known) {
            (304, Some(known)) => Ok(known.clone()),
            (404, _) => Err(Error::NoSuchTable(name.clone())),
            _ => self.loaded(storage, name, &reply.success()?, known),
        }
    }

    fn exists(&self, name: &TableName) -> Result<bool> {
        let mut reply = self.client.send(Request::new(Method::HEAD, self.routes.table(name)?))?;
        // Older servers lack HEAD, and a refusal needs the body that says why.
        if !matches!(reply.status, 200..300 | 404) {
            reply = self.client.send(Request::get(self.routes.table(name)?))?;
        }
        if reply.status == 404 { Ok(false) } else { reply.success().map(|_| true) }
    }

    fn create(&self, storage: &Storage, name: &TableName, table: NewTable) -> Result<LoadedTable> {
        // Not every server checks the definition.
        TableMetadata::create(&table, 0).map_err(|error| Error::metadata(name, error))?;
        let NewTable { schema, spec, location, mut properties, format_version } = table;
        properties.insert("format-version".into(), format_version.to_string());
        let mut body = json!({"name": name.name(), "schema": schema, "partition-spec": spec, "properties": properties});
        body["stage-create"] = false.into();
        if !location.is_empty() {
            body["location"] = location.as_str().into();
        }
        match self.add(storage, name, Request::post(self.routes.tables(name.namespace())?, &body)?) {
            Err(Error::Invalid(cause)) if location.is_empty() && cause.to_lowercase().contains("location") => Err(
                Error::Invalid(format!("{cause}. This catalog chooses no folder, so give the new table a `location`")),
            ),
            outcome => outcome,
        }
    }

    fn register(&self, storage: &Storage, name: &TableName, table: LoadedTable) -> Result<LoadedTable> {
        let (written, found) = (table.metadata.location(), table.storage.resolve(table.metadata.location())?);
        if found != written {
            return Err(Error::Invalid(format!(
                "the table moved from {written} to {found}, and a REST server would go on writing to the old folder; \
                 rewrite its paths first, or register it in a SQL catalog"
            )));
        }
        let body = json!({"name": name.name(), "metadata-location": table.metadata_location});
        self.add(storage, name, Request::post(self.routes.register(name.namespace())?, &body)?)
    }

    fn commit(&self, storage: &Storage, name: &TableName, commit: Commit<'_>) -> Result<LoadedTable> {
        let Commit { base, requirements, updates } = commit;
        let mut requirements = requirements.to_vec();
        let uuid = base.metadata.uuid().to_owned();
        if !uuid.is_empty() && !requirements.iter().any(|known| matches!(known, Requirement::AssertTableUuid { .. })) {
            requirements.push(Requirement::AssertTableUuid { uuid });
        }
        let body = CommitRequest { identifier: name.into(), requirements, updates };
        let table_token = base.session.as_ref().and_then(|session| session.token.clone());
        let request = || {
            Ok::<_, Error>(Request {
                table_token: table_token.clone(),
                ..Request::post(self.routes.table(name)?, &body)?
            })
        };
        let is_stale =
            || self.load(storage, name, Some(base)).is_ok_and(|now| !Arc::ptr_eq(&now.metadata, &base.metadata));
        let send = || {
            let reply = self.client.send(request()?)?;
            match reply.status {
                404 => Err(Error::NoSuchTable(name.clone())),
                409 => Err(Error::conflict(name, reply.describe())),
                // Some servers report a sequence number that another commit took as a bad request.
                400 if is_stale() => Err(Error::conflict(name, reply.describe())),
                _ => table::committed(base, &reply.success()?).map_err(Error::unknown),
            }
        };
        unless_refused(is_stale, || swap(storage, name, send))
    }

    fn drop_table(&self, name: &TableName) -> Result<()> {
        let mut url = self.routes.table(name)?;
        routes::add_query(&mut url, "purgeRequested", &self.purges.to_string());
        let reply = self.client.send(Request::new(Method::DELETE, url))?;
        match reply.status {
            404 => Err(Error::NoSuchTable(name.clone())),
            400.. if !self.purges && String::from_utf8_lossy(&reply.body).to_lowercase().contains("purge") => {
                Err(Error::Invalid(format!(
                    "{}. To delete the table's files too, set the catalog property {PURGE} to true",
                    reply.describe()
                )))
            }
            _ => reply.success().map(drop),
        }
    }

    fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        if !self.exists(from)? {
            return Err(Error::NoSuchTable(from.clone()));
        }
        self.ensure_namespace(to.namespace())?;
        let body = json!({"source": Identifier::from(from), "destination": Identifier::from(to)});
        let reply = self.client.send(Request::post(self.routes.rename(), &body)?)?;
        if reply.status == 409 { Err(Error::TableExists(to.clone())) } else { reply.success().map(drop) }
    }

    fn namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        let mut namespaces: Vec<Vec<String>> = self.list(&self.routes.namespaces(parent), parent)?;
        // Servers without nested namespaces ignore the parent, and others answer with every level below it.
        namespaces.retain(|levels| levels.len() > parent.len() && levels.starts_with(parent));
        namespaces.iter_mut().for_each(|levels| levels.truncate(parent.len() + 1));
        Ok(namespaces)
    }

    fn tables(&self, namespace: &[String]) -> Result<Vec<TableName>> {
        let tables: Vec<Identifier> = self.list(&self.routes.tables(namespace)?, namespace)?;
        // Some servers list a missing namespace as an empty one.
        if tables.is_empty() && self.is_missing(namespace)? {
            return Err(Error::NoSuchNamespace(name::display(namespace)));
        }
        tables.into_iter().map(|table| TableName::new(namespace, table.name)).collect()
    }
}
