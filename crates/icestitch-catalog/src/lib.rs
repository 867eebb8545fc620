//! Iceberg SQL and REST catalogs for icestitch.
//!
//! A catalog maps a table's name to its current metadata file, and swaps that pointer atomically. This crate speaks to
//! the SQL catalog of PyIceberg and Java, on SQLite or PostgreSQL, and to REST catalogs. It never rebases or repeats a
//! commit: the caller learns whether the commit happened, did not happen, or may have happened.
//!
//! The features `sqlite`, `postgres` and `rest` each add one kind of catalog, and `s3` adds tables on S3 and SigV4
//! signatures. With none of them, which is the default, tables are opened from their files by [`open_static`].
//!
#![cfg_attr(feature = "sqlite", doc = "```")]
#![cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
//! use icestitch_catalog::{Catalog, CatalogOptions, TableName};
//! use icestitch_metadata::{Field, NewTable, Schema, Type, Update};
//!
//! let folder = tempfile::tempdir()?;
//! let catalog = Catalog::connect(CatalogOptions::from_uri(folder.path().to_string_lossy()))?;
//! let name = TableName::parse("ml.users")?;
//! let schema = Schema::new(vec![Field::required(1, "id", Type::Long)], vec![]);
//! let table = catalog.create_table(&name, NewTable::new(schema, ""))?;
//!
//! let updates = [("owner".to_owned(), "ml".to_owned())].into();
//! catalog.commit(&name, &table, &[], &[Update::SetProperties { updates }])?;
//! assert_eq!(catalog.reload(&name, &table)?.metadata.property("owner"), Some("ml"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]
#![cfg_attr(not(all(feature = "sqlite", feature = "postgres", feature = "rest")), allow(dead_code, unused_variables))]

mod address;
mod backend;
mod catalog;
mod committed;
mod config;
mod error;
mod hosted;
mod metadata_file;
mod name;
mod options;
#[cfg(feature = "rest")]
mod rest;
mod retry;
mod sql;
mod table;
mod yaml;

pub use catalog::Catalog;
pub use error::{Error, Result};
pub use hosted::HostTable;
pub use name::TableName;
pub use options::CatalogOptions;
pub use table::{LoadedTable, open_static};

/// Locks state that stays consistent even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
