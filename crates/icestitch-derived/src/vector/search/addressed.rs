//! What a keyword search shares with a search of vectors: one version, and its rows by their addresses.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::FieldRef;
use icestitch_scan::{Error, Result};

use super::selection::Target;
use super::session::{Session, session};
use super::{Depth, Queries};
use crate::host::{Host, View};

/// Some columns, in chunks that each come with the range of the rows that they hold.
type Chunks = Vec<(Range<usize>, Vec<ArrayRef>)>;

pub(crate) struct Addressed<'a> {
    host: &'a Arc<dyn Host>,
    session: Arc<Session>,
}

impl<'a> Addressed<'a> {
    pub(crate) fn newest(host: &'a Arc<dyn Host>) -> Result<Self> {
        Ok(Self { host, session: session(host)? })
    }

    pub(crate) fn view(&self) -> &View {
        &self.session.view
    }

    /// The address of each file's first row.
    pub(crate) fn starts(&self) -> Result<&[u64]> {
        Ok(self.session.starts()?)
    }

    pub(crate) fn nearest(&self, column: &str, query: &Queries, k: usize, filter: Option<String>) -> Result<Vec<u64>> {
        let mut target = Target::new(column.to_owned());
        target.filter = filter;
        match &self.session.find(self.host, &target, query, Depth::new(k))?.1[..] {
            [nearest] => Ok(nearest.iter().map(|hit| hit.id).collect()),
            several => Err(Error::argument(format!("a hybrid search takes one vector, not {}", several.len()))),
        }
    }

    /// There is at least one chunk.
    pub(crate) fn rows(&self, columns: &Option<Vec<String>>, addresses: &[u64]) -> Result<(Vec<FieldRef>, Chunks)> {
        let output = self.session.output(self.host, columns)?;
        let fields = output.fields();
        let chunks = match addresses {
            [] => vec![(0..0, fields.iter().map(|field| new_empty_array(field.data_type())).collect())],
            _ => output.values(&self.session, addresses)?,
        };
        Ok((fields, chunks))
    }
}
