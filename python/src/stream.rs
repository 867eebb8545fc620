//! Hands batches to Python through Arrow's C stream interface.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use icestitch::metadata::Widths;
use icestitch::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{Call, quick};
use crate::error::{guarded, to_python};
use crate::gil::with_gil;
use crate::numpy::{Matrix, MatrixType};
use crate::views::{batch_with_views, schema_with_views};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Batches that can be read once.
#[pyclass(frozen, module = "icestitch._native")]
pub struct Stream {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
    call: Option<Arc<Call>>,
    /// The C interface carries only an error's text.
    error: Arc<Mutex<Option<Error>>>,
}

impl Stream {
    /// `call` is where the batches' warnings go.
    pub fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
        call: Option<&Arc<Call>>,
    ) -> Self {
        Self { schema, batches: Mutex::new(Some(Box::new(batches))), call: call.cloned(), error: Arc::default() }
    }

    pub fn of(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), std::iter::once(Ok(batch)), None)
    }

    /// There is at least one of `batches`.
    pub fn of_all(batches: Vec<RecordBatch>) -> Self {
        Self::new(batches[0].schema(), batches.into_iter().map(Ok), None)
    }

    /// The same rows, with vectors in the narrow types that they were written in.
    pub fn at_widths(&self, widths: Widths) -> Self {
        let (schema, batches) = (widths.schema(&self.schema), self.start());
        Self::new(schema, batches.map(move |batch| Ok(widths.narrow(&batch?)?)), None)
    }

    /// The batches that a handle has just returned, [at their own widths](Self::at_widths). There is at least one.
    pub fn of_table(table: &icestitch::Table, batches: Vec<RecordBatch>) -> Result<Self> {
        let widths = table.widths()?;
        if widths.is_empty() {
            return Ok(Self::of_all(batches));
        }
        Ok(Self::of_all(batches.iter().map(|batch| widths.narrow(batch)).collect::<Result<_, _>>()?))
    }

    pub fn empty(schema: SchemaRef) -> Self {
        Self::new(schema, std::iter::empty(), None)
    }

    fn start(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let (mut batches, call) = (take(&self.batches), self.call.clone());
        let mut next = move || {
            let batches = batches.as_mut().ok_or_else(|| Error::argument("the stream was already read"))?;
            let batch = batches.next().transpose();
            if let Some(exception) = call.as_ref().and_then(|call| call.take_exception()) {
                return Err(Error::External(exception.into()));
            }
            if let Some(call) = call.as_ref().filter(|call| call.has_messages()) {
                let delivered = with_gil(|py| call.deliver_messages(py)).transpose();
                delivered.map_err(|exception| Error::External(exception.into()))?;
            }
            batch
        };
        std::iter::from_fn(move || guarded(&mut next).transpose())
    }
}

#[pymethods]
impl Stream {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer leave casts to the consumer.
        drop(requested_schema);
        if let Some(name) =
            self.schema.flattened_fields().iter().map(|field| field.name()).find(|name| name.contains('\0'))
        {
            // Arrow's C interface ends a name at a NUL, and its exporter would abort the process.
            let cause = format!("the name {name:?} holds the character NUL, which Arrow cannot hand to Python");
            return Err(to_python(py, Error::argument(format!("{cause}; rename its column, or leave it out"))));
        }
        let kept = Arc::clone(&self.error);
        let keep = move |error: Error| {
            let text = error.to_string().replace('\0', " ");
            *kept.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            ArrowError::ExternalError(text.into())
        };
        let batches = self.start().map(move |batch| batch.map_err(&keep));
        let schema = Arc::new(Schema::new(self.schema.fields().iter().map(without_ids).collect::<Fields>()));
        let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    /// The same rows with text as views, which is how Polars holds it. They are made while later rows are read.
    fn with_views(&self) -> Self {
        let schema = schema_with_views(&self.schema);
        Self::new(Arc::clone(&schema), self.start().map(move |batch| batch_with_views(&batch?, &schema)), None)
    }

    /// The error that ended the stream, if one did.
    fn error(&self, py: Python<'_>) -> Option<PyErr> {
        take(&self.error).map(|error| to_python(py, error))
    }

    /// It stays on the caller's thread, where the batches look for Ctrl-C and give their warnings.
    fn matrix(&self, py: Python<'_>, kind: MatrixType, rows: Option<u64>) -> PyResult<Matrix> {
        quick(py, |_| kind.gather(&self.schema, &mut self.start(), rows))
    }
}

fn take<T>(slot: &Mutex<Option<T>>) -> Option<T> {
    slot.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// Field ids mean something only in their own table, and would follow the data into files for other ones.
fn without_ids(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(without_ids(item)),
        DataType::Map(entries, sorted) => DataType::Map(without_ids(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(without_ids).collect()),
        other => other.clone(),
    };
    let metadata = field.metadata().iter().filter(|(key, _)| *key != "PARQUET:field_id");
    let metadata: arrow::datatypes::Metadata = metadata.map(|(key, value)| (key.clone(), value.clone())).collect();
    Arc::new(Field::new(field.name(), data_type, field.is_nullable()).with_metadata(metadata))
}
