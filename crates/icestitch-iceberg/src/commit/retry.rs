//! How often, and after what pauses, a commit that lost a race is tried again.

use std::time::{Duration, Instant};

use icestitch_metadata::TableMetadata;
use icestitch_scan::{Error, Result, random_id};

use crate::version::whole_number;

pub(super) struct Retries {
    started: Instant,
    lost: u64,
}

impl Retries {
    pub(super) fn start() -> Self {
        Self { started: Instant::now(), lost: 0 }
    }

    /// Waits for the next attempt, if the table's `commit.retry` properties allow one. Our defaults are more patient than Java's.
    pub(super) fn pause(&mut self, table: &TableMetadata) -> Result<()> {
        // A value that is no number must not stop the commit that corrects it.
        let get = |name: &str, default: u64| {
            whole_number(table, &format!("commit.retry.{name}")).ok().flatten().unwrap_or(default)
        };
        self.lost += 1;
        if self.lost > get("num-retries", 199)
            || self.started.elapsed() >= Duration::from_millis(get("total-timeout-ms", 600_000))
        {
            return Err(Error::Conflict(format!("other writers got in first {} times; try again", self.lost)));
        }
        let least = get("min-wait-ms", 0);
        let most = least.max(4).saturating_mul(1 << self.lost.min(16)).min(get("max-wait-ms", 500.max(least)));
        let spread = random_id().cast_unsigned() % most.saturating_sub(least).max(1);
        std::thread::sleep(Duration::from_millis(least.min(most) + spread));
        Ok(())
    }
}
