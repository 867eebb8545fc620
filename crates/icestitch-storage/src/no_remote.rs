//! What takes the place of `remote` in a build without any cloud. It refuses every object.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::location::Object;
use crate::observe::Counters;
use crate::writer::Sink;
use crate::{CredentialSource, Entry, PrefixCredentials, Properties, Result};

#[derive(Clone)]
pub(crate) struct Stores(Arc<Counters>);

fn refuse<T>(object: Object<'_>) -> Result<T> {
    Err(object.cloud.not_built(object.location))
}

impl Stores {
    pub(crate) fn new(_: Properties) -> Self {
        Self(Arc::default())
    }
    pub(crate) fn with_properties(&self, _: Properties) -> Self {
        self.clone()
    }
    pub(crate) fn with_credentials(&self, _: Vec<PrefixCredentials>, _: Arc<dyn CredentialSource>) -> Self {
        self.clone()
    }
    pub(crate) fn counters(&self) -> &Counters {
        &self.0
    }
    pub(crate) fn reader(&self, object: Object<'_>, _: bool) -> Result<Reader> {
        refuse(object)
    }
    pub(crate) fn upload(&self, object: Object<'_>) -> Result<Box<dyn Sink>> {
        refuse(object)
    }
    pub(crate) fn delete(&self, object: Object<'_>) -> Result<()> {
        refuse(object)
    }
    pub(crate) fn exists(&self, object: Object<'_>) -> Result<bool> {
        refuse(object)
    }
    pub(crate) fn write_new(&self, object: Object<'_>, _: Bytes) -> Result<bool> {
        refuse(object)
    }

    pub(crate) fn list(&self, folder: Object<'_>, _: bool) -> Result<Vec<Entry>> {
        refuse(folder)
    }
}

pub(crate) enum Reader {}

impl Reader {
    pub(crate) fn whole(&self) -> Result<Bytes> {
        match *self {}
    }
    pub(crate) fn wholes(_: &[Self]) -> Vec<Option<Result<Bytes>>> {
        Vec::new()
    }
    pub(crate) fn tail(&self, _: u64) -> Result<(Bytes, u64)> {
        match *self {}
    }
    pub(crate) fn ranges(&self, _: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match *self {}
    }
}
