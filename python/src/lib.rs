//! The native half of the Python package: one small function for each operation of the Rust API.
//!
//! Defaults, conversions, documentation and display are in `python/icestitch`, and `_native.pyi` has the signatures.

use pyo3::prelude::*;

mod call;
mod catalog;
mod changes;
mod columns;
mod data;
mod engine;
mod error;
mod forward;
mod gil;
mod numpy;
mod scan;
mod sql;
mod statistics;
mod stream;
mod table;
mod tasks;
mod upkeep;
mod vectors;
mod views;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Defines `register`, which adds a file's functions to the module.
macro_rules! export {
    ($($function:ident),* $(,)?) => {
        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($function, module)?)?;)*
            Ok(())
        }
    };
}
pub(crate) use export;

/// Runs the `icestitch` command, and returns its exit code.
#[pyfunction]
fn run_command(arguments: Vec<std::ffi::OsString>) -> u8 {
    icestitch_cli::run(arguments)
}

/// The metadata of an Arrow file's schema, in its order. PyArrow would drop the keys that repeat.
#[pyfunction]
fn footer_entries(file: &[u8]) -> Option<Vec<(&str, &str)>> {
    let (body, trailer) = file.split_last_chunk()?;
    let start = body.len().checked_sub(arrow::ipc::reader::read_footer_length(*trailer).ok()?)?;
    let entries = arrow::ipc::root_as_footer(&body[start..]).ok()?.schema()?.custom_metadata()?;
    entries.iter().map(|entry| entry.key().zip(entry.value())).collect()
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(footer_entries, module)?)?;
    module.add_class::<catalog::Catalog>()?;
    module.add_class::<changes::Changes>()?;
    module.add_class::<numpy::Matrix>()?;
    module.add_class::<scan::Scan>()?;
    module.add_class::<sql::Statement>()?;
    module.add_class::<stream::Stream>()?;
    module.add_class::<table::Table>()?;
    [
        columns::register,
        engine::register,
        forward::register,
        statistics::register,
        table::register,
        tasks::register,
        upkeep::register,
        vectors::register,
    ]
    .into_iter()
    .try_for_each(|register| register(module))
}
