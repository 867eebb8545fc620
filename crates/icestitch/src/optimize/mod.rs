//! Packs small base files into large ones, without their deleted rows and with all their stored values.
//!
//! `bins` chooses the files that are written together, `task` writes one bin, and `plan` commits them.

mod bins;
mod plan;
mod replace;
mod task;

pub(crate) use bins::optimize_advice;
pub use plan::OptimizePlan;
pub(crate) use plan::{copy_on_write, optimize, plan_optimize, rewrite_files};
pub(crate) use task::run_optimize_task;
pub use task::{OptimizeOutput, OptimizeTask};
