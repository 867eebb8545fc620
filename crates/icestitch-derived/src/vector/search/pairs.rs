//! Finds the pairs of rows whose vectors are near each other, by a search for each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use icestitch_scan::{Error, Progress, Result, only_chunk};
use pq::Metric;

use super::selection::Target;
use super::session::{Session, session};
use super::{DEFAULT_K, Depth, Queries, drop_beyond};
use crate::host::Host;

/// A pair is mostly found from both of its rows, and each find takes 24 bytes.
const MOST_PAIRS: usize = 20_000_000;
const PAIRS_PER_BATCH: usize = 1 << 16;

/// The addresses of two rows, the earlier one first, and their distance.
type Pair = ([u64; 2], f32);

/// A search for all pairs of rows within some distance of each other.
#[derive(Clone)]
#[must_use = "a search does nothing until it is collected"]
pub struct NearDuplicates {
    host: Arc<dyn Host>,
    target: Target,
    max_distance: f32,
    columns: Option<Vec<String>>,
}

/// Starts a search for the pairs of rows whose vectors are at most `max_distance` apart.
pub fn near_duplicates(host: &Arc<dyn Host>, column: impl Into<String>, max_distance: f32) -> NearDuplicates {
    NearDuplicates { host: host.clone(), target: Target::new(column.into()), max_distance, columns: None }
}

impl NearDuplicates {
    /// Considers only the rows that pass a SQL condition.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.target.filter = Some(condition.into());
        self
    }

    /// Returns these columns of both rows, and not the table's key.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Measures every pair, even if there is an index.
    pub fn exact(mut self, exact: bool) -> Self {
        self.target.exact = exact;
        self
    }

    /// The distance to use. The default is the index's, or else Euclidean.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.target.metric = Some(metric);
        self
    }

    /// Each pair once, in at least one batch: `_distance`, and each column as `left_NAME` and as `right_NAME`.
    ///
    /// The left row is the earlier one in a scan, and the pairs are in that order.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        let session = session(&self.host)?;
        let keys = session.view.names_of(&session.view.schema().identifier_field_ids().iter().copied().collect());
        let names = self.columns.clone().unwrap_or(keys);
        if names.is_empty() {
            return Err(Error::argument("the table has no key; name the columns that tell its rows apart"));
        }
        let output = session.output(&self.host, &Some(names))?;
        let mut fields = vec![Field::new("_distance", DataType::Float32, false)];
        for side in ["left", "right"] {
            let renamed =
                |field: &Field| Field::new(format!("{side}_{}", field.name()), field.data_type().clone(), true);
            fields.extend(output.fields().iter().map(|field| renamed(field)));
        }
        let (schema, pairs) = (Arc::new(Schema::new(fields)), self.pairs(&session)?);
        let batch = |pairs: &[Pair]| {
            let mut columns =
                vec![Arc::new(Float32Array::from_iter_values(pairs.iter().map(|pair| pair.1))) as ArrayRef];
            for side in 0..2 {
                let addresses: Vec<u64> = pairs.iter().map(|pair| pair.0[side]).collect();
                columns.extend(only_chunk(output.values(&session, &addresses)?)?.1);
            }
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        };
        match pairs.is_empty() {
            true => Ok(vec![RecordBatch::new_empty(schema)]),
            false => pairs.chunks(PAIRS_PER_BATCH).map(batch).collect(),
        }
    }

    fn pairs(&self, session: &Session) -> Result<Vec<Pair>> {
        let all = session.selection(&self.host, &Target { exact: true, ..self.target.clone() }, &|_, _, _| {})?;
        let (mut pairs, progress) = (Vec::new(), Progress::start(self.host.observer(), "search", Some(all.scan.rows)));
        all.scan.each_window(all.metric, |queries, addresses| {
            let count = addresses.len() as u64;
            self.add_pairs(session, queries, addresses, &mut pairs).and(progress.advance(count))
        })?;
        pairs.sort_by_key(|pair| pair.0);
        pairs.dedup_by_key(|pair| pair.0);
        Ok(pairs)
    }

    /// A row all of whose hits are near enough may have more, so it is asked for again with a larger `k`.
    fn add_pairs(
        &self,
        session: &Session,
        mut queries: Queries,
        mut rows: Vec<u64>,
        pairs: &mut Vec<Pair>,
    ) -> Result<()> {
        let mut k = DEFAULT_K;
        while !rows.is_empty() {
            let (_, mut found) = session.find(&self.host, &self.target, &queries, Depth::new(k))?;
            drop_beyond(&mut found, Some(self.max_distance))?;
            let (mut values, mut crowded) = (Vec::<f32>::new(), Vec::new());
            for ((row, query), hits) in rows.into_iter().zip(queries.iter()).zip(found) {
                if hits.len() == k {
                    values.extend(query);
                    crowded.push(row);
                } else {
                    let others = hits.iter().filter(|hit| hit.id != row);
                    pairs.extend(others.map(|hit| ([hit.id.min(row), hit.id.max(row)], hit.distance)));
                }
            }
            if pairs.len() + crowded.len() * k > 2 * MOST_PAIRS {
                return Err(Error::argument(format!(
                    "more than {MOST_PAIRS} pairs are that near; lower the distance, or filter the rows"
                )));
            }
            (queries, rows, k) = (Queries::matrix(values, queries.dimension)?, crowded, 4 * k);
        }
        Ok(())
    }
}
