//! The process's thread pools.

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::PerProcess;

/// Planning deeply nested expressions and schemas needs more than Rust's default of 2 MiB.
pub(crate) const STACK_BYTES: usize = 8 << 20;

pub(crate) fn cores() -> usize {
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    let cap = std::env::var("ICESTITCH_THREADS").ok().and_then(|text| text.trim().parse::<usize>().ok());
    cap.filter(|&cap| cap > 0).map_or(available, |cap| cap.min(available))
}

#[expect(clippy::expect_used, reason = "like `thread::spawn`, this fails only when the system has no thread to give")]
fn start_pool(name: &'static str, threads: usize, stack_bytes: usize) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(stack_bytes)
        .thread_name(move |index| format!("{name}-{index}"))
        .build()
        .expect("the system refused to start a thread")
}

/// The pool for computing: one thread for each core, or `ICESTITCH_THREADS` if that is fewer.
pub fn pool() -> &'static ThreadPool {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get_or_init(|| start_pool("icestitch", cores(), STACK_BYTES))
}

/// A second pool of that size, for the operators of queries and the parsers of files. Threads of [`pool`] may be waiting for those.
pub fn query_pool() -> &'static ThreadPool {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get_or_init(|| start_pool("icestitch-query", cores(), STACK_BYTES))
}

/// A wider pool, for work that mostly waits for remote storage. Its stacks are smaller, since all count against a limit on data.
pub fn io_pool() -> &'static ThreadPool {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get_or_init(|| start_pool("icestitch-io", (cores() * 8).clamp(64, 128), STACK_BYTES / 2))
}
