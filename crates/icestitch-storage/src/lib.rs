//! Blocking, cached access to local and cloud storage for icestitch.
//!
//! Every call blocks, may be made from any thread (also from inside another async runtime), and keeps working in the
//! child of a `fork()`. Local files are read through memory maps. Remote files are read by merged, concurrent range
//! requests, through a bounded cache that relies on Iceberg's files never changing.
//!
//! The features `s3`, `gcs` and `azure` each add one cloud, and `runtime` adds `block_on`. With none of them, which is
//! the default, the crate reaches only the local disk and has no async runtime or HTTP client.
//!
//! ```
//! use icestitch_storage::Storage;
//!
//! let folder = tempfile::tempdir()?;
//! let location = format!("file://{}/data/a.bin", folder.path().display());
//! let storage = Storage::default();
//! storage.write(&location, "hello world".into())?;
//!
//! let file = storage.open(&location)?;
//! assert_eq!(file.tail(5)?, ("world".into(), 11));
//! assert_eq!(file.ranges(&[0..2, 4..7])?, ["he", "o w"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(not(all(feature = "s3", feature = "gcs", feature = "azure")), allow(dead_code))]

mod buffer;
mod credentials;
mod error;
mod file;
mod fork;
mod hosted;
mod local;
mod location;
mod merge;
mod observe;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
#[cfg(feature = "runtime")]
mod runtime;
mod storage;
mod threads;
mod writer;

pub use credentials::{CredentialSource, PrefixCredentials, is_secret};
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use fork::{PerProcess, without_fork};
pub use hosted::{HostFiles, HostWriter};
pub use local::prefer_huge_pages;
pub use location::{local_path, normalize, without_name_node};
pub use observe::{Call, Operation, Phase, Traffic};
#[cfg(feature = "s3")]
pub use remote::s3::aws_credentials;
#[cfg(feature = "runtime")]
pub use runtime::block_on;
pub use storage::{Entry, Storage};
pub use threads::{io_pool, pool, query_pool};
pub use writer::FileWriter;

/// Settings by name, as Iceberg's `FileIO` takes them.
pub type Properties = std::collections::BTreeMap<String, String>;

/// Has HTTP clients use `ring` for TLS, unless the program has chosen a provider. Call it before building one.
#[cfg(feature = "tls")]
#[allow(deprecated, reason = "the other provider needs a C build")]
pub fn choose_tls_provider() {
    // An error only says that a provider is chosen already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Locks state that stays consistent even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
