//! SQL for icestitch's tables. DataFusion plans it, and guards correct what it would get wrong.
//!
//! This is a layer of the `icestitch` crate, whose feature `sql` brings it in. Programs use that crate.
#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "most items are public only for the layers above")]

mod correlated;
mod engine;
mod error;
mod execute;
mod expr;
mod guards;
mod in_memory;
mod literal;
mod memory;
mod operands;
mod optimizer;
mod query;
mod recipe;
mod relation;
mod session;
mod spelling;
mod statement;
mod text;
mod types;
mod using;
mod window;

pub use datafusion;
pub use engine::DataFusion;
pub use literal::with_parameters;
pub use query::{Query, QueryBatches};
pub use statement::{ClauseRows, Context, Inlined, MergeRows, SqlOutput, Writes, table_provider};
