//! Runs a scan's jobs ahead of the consumer, in order and in bounded memory.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use icestitch_scan::{
    Error, Projection, ReadContext, Result, RowStream, Rows, WINDOW_BYTES, Window, Workers, on_worker_thread,
};

use crate::budget::most_window_bytes;
use crate::version::View;

/// Work that yields at most one item, and the jobs that yield the items right after it.
///
/// A job never waits for the consumer, so a scan that is left unfinished holds no thread.
pub(crate) struct Job<T>(pub(crate) Box<dyn FnOnce() -> Result<Step<T>> + Send>);

pub(crate) struct Step<T> {
    pub(crate) item: Option<T>,
    pub(crate) then: Vec<Job<T>>,
}

impl<T> Step<T> {
    /// Starts on the row groups of a file that has just been opened.
    ///
    /// Later jobs start only once their step leads. So a file that `leads` hands out all its groups at once, to run side by
    /// side. Any other goes straight on to its first, which keeps its worker busy.
    pub(crate) fn of_groups(mut jobs: impl ExactSizeIterator<Item = Job<T>>, leads: bool) -> Result<Self> {
        let first = if leads && jobs.len() > 1 { None } else { jobs.next() };
        let mut step = first.map_or(Ok(Self { item: None, then: Vec::new() }), |first| first.0())?;
        step.then.extend(jobs);
        Ok(step)
    }
}

enum Slot<T> {
    Waiting(Job<T>),
    Started(Receiver<thread::Result<Result<Step<T>>>>),
}

pub(crate) struct Pipeline<T> {
    slots: VecDeque<Slot<T>>,
    workers: Workers,
    process: u32,
}

impl<T: Send + 'static> Pipeline<T> {
    pub(crate) fn new(jobs: impl IntoIterator<Item = Job<T>>, workers: Workers) -> Self {
        Self { slots: jobs.into_iter().map(Slot::Waiting).collect(), workers, process: std::process::id() }
    }

    fn start_ahead(&mut self) {
        // A lone job gains nothing from another thread, and a worker must not wait for its own pool.
        if self.slots.len() == 1 || on_worker_thread() {
            return;
        }
        for slot in self.slots.iter_mut().take(self.workers.width + 1) {
            if matches!(slot, Slot::Waiting(_)) {
                let (sender, receiver) = sync_channel(1);
                if let Slot::Waiting(job) = std::mem::replace(slot, Slot::Started(receiver)) {
                    // The send fails only when the scan was dropped.
                    self.workers.pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job.0)))));
                }
            }
        }
    }

    fn advance(&mut self) -> Result<Option<T>> {
        if self.process != std::process::id() && !self.slots.is_empty() {
            return Err(Error::argument("a scan cannot go on in a forked process; start it after the fork"));
        }
        loop {
            self.start_ahead();
            let step = match self.slots.pop_front() {
                None => return Ok(None),
                Some(Slot::Waiting(job)) => job.0()?,
                Some(Slot::Started(receiver)) => {
                    receiver.recv().map_err(Error::internal)?.unwrap_or_else(|panic| resume_unwind(panic))?
                }
            };
            for job in step.then.into_iter().rev() {
                self.slots.push_front(Slot::Waiting(job));
            }
            if step.item.is_some() {
                self.start_ahead();
                return Ok(step.item);
            }
        }
    }
}

impl<T: Send + 'static> Iterator for Pipeline<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.advance().inspect_err(|_| self.slots.clear()).transpose()
    }
}

/// Streams the rows that `open` chooses for each of `count` parts, in order, each window with the number of its part.
pub fn read_ahead<F>(view: &View, count: usize, open: F) -> impl Iterator<Item = Result<(usize, Window)>> + use<F>
where
    F: Fn(usize) -> Result<(Arc<Projection>, Rows)> + Send + Sync + 'static,
{
    fn read(part: usize, mut stream: RowStream) -> Job<(usize, Window)> {
        Job(Box::new(move || {
            let item = stream.next_window(u64::MAX)?.map(|window| (part, window));
            Ok(Step { item, then: (!stream.is_done()).then(|| read(part, stream)).into_iter().collect() })
        }))
    }
    let (open, window_bytes) = (Arc::new(open), WINDOW_BYTES.min(most_window_bytes()));
    let start = |part: usize| {
        let open = Arc::clone(&open);
        Job(Box::new(move || {
            let (projection, rows) = open(part)?;
            let job = |rows| read(part, projection.stream(rows).in_windows_of(window_bytes));
            Step::of_groups(projection.groups(&rows)?.into_iter().map(job), part == 0)
        }))
    };
    Pipeline::new((0..count).map(start), view.readers())
}
