//! Commands on the catalog and on a table's properties.

use std::collections::BTreeMap;

use clap::Subcommand;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::names::parse_pair;
use crate::output::Grid;
use crate::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// List the catalog's tables
    Tables {
        /// List only this namespace
        namespace: Option<String>,
    },
    /// Add an existing Iceberg table to the catalog
    Register {
        /// Its name, as namespace.table
        table: String,
        /// Its metadata file or its folder
        location: String,
    },
    /// Give a table another name
    RenameTable {
        /// Its name now
        from: String,
        /// Its new name
        to: String,
    },
    /// Remove a table from the catalog, leaving its files
    DropTable {
        /// The table, as namespace.table
        table: String,
    },
    /// List a table's properties
    Properties {
        /// The table, as namespace.table, or the path of its metadata file or folder
        table: String,
    },
    /// Set or remove table properties
    SetProperty {
        /// The table, as namespace.table
        table: String,
        /// Such as format-version=3
        #[arg(value_name = "NAME=VALUE", value_parser = parse_pair, required_unless_present = "unset")]
        properties: Vec<(String, String)>,
        /// Remove this property; may be repeated
        #[arg(long, value_name = "NAME")]
        unset: Vec<String>,
    },
}

impl Command {
    pub fn run(self, session: &Session) -> Result {
        match self {
            Self::Tables { namespace } => {
                let tables = session.catalog()?.tables(namespace.as_deref())?;
                let names: Vec<String> = tables.iter().map(ToString::to_string).collect();
                session.report(&names, names.join("\n"))
            }
            Self::Register { table, location } => {
                let version = session.catalog_or_new()?.register_table(&table, &location)?.version()?;
                session.report(&json!({"version": version}), format_args!("Registered {table} at version {version}"))
            }
            Self::RenameTable { from, to } => {
                session.catalog()?.rename_table(&from, &to)?;
                session.report(&json!({"table": to}), format_args!("Renamed {from} to {to}"))
            }
            Self::DropTable { table } => {
                let catalog = session.catalog()?;
                // A table whose metadata is damaged can still be dropped.
                let location = catalog.table(&table).and_then(|table| table.metadata_location()).ok();
                catalog.drop_table(&table)?;
                session.report(&json!({"metadata_location": location}), format_args!("Dropped {table}"))?;
                if let Some(location) = location {
                    session
                        .console()
                        .note(format_args!("its files stay; `icestitch register` brings it back from {location}"));
                }
                Ok(())
            }
            Self::Properties { table } => {
                let properties = session.table(&table)?.describe()?.properties;
                let rows = properties.iter().map(|(name, value)| [name.clone(), value.clone()]);
                session.report(&properties, Grid::new(["property", "value"], rows))
            }
            Self::SetProperty { table, properties, unset } => {
                if let Some((name, _)) = properties.iter().find(|(name, _)| unset.contains(name)) {
                    return Err(Failure::new(format!("{name} is both set and unset; choose one")));
                }
                let set = properties.into_iter().map(|(name, value)| (name, Some(value)));
                let changes: BTreeMap<_, _> = set.chain(unset.into_iter().map(|name| (name, None))).collect();
                session.table(&table)?.set_properties(&changes)?;
                let names: Vec<&str> = changes.keys().map(String::as_str).collect();
                session.report(&changes, format_args!("Changed {}", names.join(", ")))
            }
        }
    }
}
