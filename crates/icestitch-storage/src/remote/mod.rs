//! S3, Google Cloud Storage and Azure, through `object_store`.

#[cfg(feature = "azure")]
mod azure;
mod bucket;
mod cache;
mod explain;
#[cfg(feature = "gcs")]
mod gcs;
mod http;
mod multipart;
mod reader;
#[cfg(feature = "s3")]
pub(crate) mod s3;
mod settings;
mod upload;
mod vended;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, PutOptions};

use self::bucket::{Bucket, Target};
pub(crate) use self::reader::Reader;
use self::upload::Upload;
use self::vended::Vendor;
use crate::location::Object;
use crate::observe::Counters;
use crate::writer::Sink;
use crate::{
    CredentialSource, Entry, Error, ErrorKind, PerProcess, PrefixCredentials, Properties, Result, lock, normalize,
};

/// A bucket, and the prefix of the vended credentials in use.
type BucketKey = (String, Option<String>);

/// One set of settings, and the clients that have been made from it.
pub(crate) struct Stores {
    properties: Properties,
    vendor: Option<Arc<Vendor>>,
    counters: Arc<Counters>,
    /// Keeps what one identity has cached from another that the store might refuse.
    cache_owner: u64,
    buckets: PerProcess<Mutex<HashMap<BucketKey, Arc<Bucket>>>>,
}

impl Stores {
    pub(crate) fn new(properties: Properties) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        let cache_owner = OWNERS.fetch_add(1, Ordering::Relaxed);
        Self { properties, vendor: None, counters: Arc::default(), cache_owner, buckets: PerProcess::new() }
    }

    pub(crate) fn with_properties(&self, overrides: Properties) -> Self {
        // Any setting but those for writing may lead to another server or another identity.
        let for_reading: Vec<_> = overrides.iter().filter(|(key, _)| !key.contains(".write.")).collect();
        let cache_owner = match for_reading.is_empty() {
            true => self.cache_owner,
            false => BuildHasherDefault::<DefaultHasher>::new().hash_one((self.cache_owner, for_reading)),
        };
        let mut properties = self.properties.clone();
        properties.extend(overrides);
        Self {
            properties,
            vendor: self.vendor.clone(),
            counters: Arc::clone(&self.counters),
            cache_owner,
            buckets: PerProcess::new(),
        }
    }

    pub(crate) fn with_credentials(&self, current: Vec<PrefixCredentials>, source: Arc<dyn CredentialSource>) -> Self {
        Self { vendor: Some(Arc::new(Vendor::new(current, source))), ..self.with_properties(Properties::new()) }
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    fn target(self: &Arc<Self>, object: Object<'_>) -> Result<Target> {
        let path = Path::parse(object.key).ok().filter(|_| !object.key.starts_with('/')).ok_or_else(|| {
            let cause = "object keys with control characters, or with empty, `.` or `..` parts, are not supported";
            Error::new(ErrorKind::Invalid, object.location, cause)
        })?;
        Ok(Target {
            stores: Arc::clone(self),
            cloud: object.cloud,
            authority: object.authority.to_owned(),
            location: object.location.to_owned(),
            normal: normalize(object.location).into(),
            path,
        })
    }

    fn bucket(&self, target: &Target) -> Result<Arc<Bucket>> {
        let lease = self.vendor.as_ref().and_then(|vendor| vendor.lease(&target.normal));
        let key = (format!("{:?} {}", target.cloud, target.authority), lease.as_ref().map(|l| l.prefix.clone()));
        if let Some(bucket) = lock(self.buckets.get()).get(&key) {
            return Ok(Arc::clone(bucket));
        }
        let bucket = Arc::new(Bucket::connect(target, &self.properties, lease)?);
        Ok(Arc::clone(lock(self.buckets.get()).entry(key).or_insert(bucket)))
    }

    pub(crate) fn reader(self: &Arc<Self>, object: Object<'_>, cached: bool) -> Result<Reader> {
        Ok(Reader::new(self.target(object)?, cached))
    }

    pub(crate) fn upload(self: &Arc<Self>, object: Object<'_>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Upload::new(self.target(object)?)?))
    }

    pub(crate) fn delete(self: &Arc<Self>, object: Object<'_>) -> Result<()> {
        let target = self.target(object)?;
        cache::forget(&target.normal);
        match target.run(async |bucket| bucket.store.delete(&target.path).await) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    pub(crate) fn exists(self: &Arc<Self>, object: Object<'_>) -> Result<bool> {
        let target = self.target(object)?;
        match target.run(async |bucket| bucket.store.head(&target.path).await) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    pub(crate) fn write_new(self: &Arc<Self>, object: Object<'_>, contents: bytes::Bytes) -> Result<bool> {
        self.target(object).and_then(|target| {
            target.run(async |bucket| {
                let options = PutOptions {
                    mode: PutMode::Create,
                    attributes: bucket.attributes.clone(),
                    ..PutOptions::default()
                };
                match bucket.store.put_opts(&target.path, contents.clone().into(), options).await {
                    // A request that was sent again may have met its own first attempt.
                    Err(object_store::Error::AlreadyExists { .. }) => match bucket.store.get(&target.path).await {
                        Err(object_store::Error::NotFound { .. }) => Ok(false),
                        found => Ok(found?.bytes().await? == contents),
                    },
                    outcome => outcome.map(|_| true),
                }
            })
        })
    }

    /// The files under a folder, by relative path.
    pub(crate) fn list(self: &Arc<Self>, folder: Object<'_>, is_deep: bool) -> Result<Vec<Entry>> {
        let target = self.target(folder)?;
        let objects: Vec<_> = target.run(async |bucket| match is_deep {
            true => bucket.store.list(Some(&target.path)).try_collect().await,
            false => Ok(bucket.store.list_with_delimiter(Some(&target.path)).await?.objects),
        })?;
        let entries = objects.into_iter().filter_map(|object| {
            let relative = object.location.as_ref().strip_prefix(target.path.as_ref())?.trim_start_matches('/');
            // Hadoop marks a folder with an empty object of the folder's own name.
            (!relative.is_empty()).then(|| Entry {
                location: relative.to_owned(),
                size: object.size,
                modified: object.last_modified.into(),
            })
        });
        Ok(entries.collect())
    }
}
