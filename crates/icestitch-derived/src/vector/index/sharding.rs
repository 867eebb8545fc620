//! Decides how large shards are, and which ones a refresh builds again.

use icestitch_scan::{Error, Result, Rows};
use icestitch_storage::pool;

use super::{IndexKind, IndexOptions};

/// A shard is built again when one row in this many is dead.
const DEAD_ONE_IN: usize = 5;
/// Shards are merged when there are this many of about one size, the new one included.
const MERGED_AT_ONCE: usize = 4;
/// A limit that leaves room for fewer rows than this is refused.
const FEWEST_ROWS: usize = 256;
/// One part in this many of the memory limit is set aside for reading and writing.
const RESERVE_ONE_IN: u64 = 4;
/// The allocator holds on to about this much, however small the shards are. Low limits set up to half aside for it.
const LEAST_RESERVE: u64 = 24 << 20;
/// The same for a tree, whose buffers of many sizes each take a huge page. Low limits set up to three quarters aside.
const LEAST_TREE_RESERVE: u64 = 72 << 20;
/// The most that one task of a tree sorts into bins, or takes from them.
const BIN_BYTES: u64 = 256 << 20;

pub(super) fn is_worn(rows: usize, live: usize) -> bool {
    (rows - live) * DEAD_ONE_IN >= rows
}

impl IndexOptions {
    fn memory_for(&self, rows: usize, dimension: usize) -> u64 {
        let (used, least_reserve) = if self.kind == IndexKind::Vamana {
            // The estimates count the threads of the pool that they are called on.
            let building = pool()
                .install(|| pq::centroid_build_memory(rows, dimension).max(vamana::build_memory(rows, dimension)));
            let used = building + (rows * (4 * dimension + 40)) as u64;
            (used, used.min(LEAST_RESERVE))
        } else {
            // The first stage holds less than the second, but for the pages of the vectors that it has mapped.
            let used = (rows * (pq::Tree::encoding_memory(dimension) + 2 * dimension)) as u64;
            (used, (3 * used).min(LEAST_TREE_RESERVE))
        };
        used + (used / (RESERVE_ONE_IN - 1)).max(least_reserve)
    }

    pub(super) fn rows_per_shard(&self, dimension: usize) -> Result<usize> {
        self.rows_in_memory(dimension).map(|rows| if self.kind == IndexKind::Vamana { rows } else { pq::MAX_ROWS })
    }

    /// The rows that a task of a tree takes, unless one cell has more.
    pub(super) fn rows_per_task(&self, dimension: usize) -> Result<usize> {
        Ok(self.rows_in_memory(dimension)?.min(BIN_BYTES as usize / pq::Bins::record_len(dimension)))
    }

    /// The most rows of a graph's shard, or of a tree's cells, that can be built at once within the memory limit.
    pub(super) fn rows_in_memory(&self, dimension: usize) -> Result<usize> {
        let least = self.memory_for(FEWEST_ROWS, dimension);
        if least > self.memory_limit {
            return Err(Error::argument(format!(
                "a memory limit of {} bytes is too low to index vectors of {dimension} elements; allow at least {least}",
                self.memory_limit
            )));
        }
        let (mut fits, mut exceeds) = (FEWEST_ROWS, pq::MAX_ROWS + 1);
        while exceeds - fits > 1 {
            let rows = fits.midpoint(exceeds);
            *if self.memory_for(rows, dimension) <= self.memory_limit { &mut fits } else { &mut exceeds } = rows;
        }
        Ok(fits)
    }

    /// How many vectors to read at a time.
    pub(super) fn window(&self, dimension: usize) -> u64 {
        (self.memory_limit / RESERVE_ONE_IN / 8 / (4 * dimension as u64)).max(1)
    }
}

/// Picks small shards to build again together with `new` rows, given each one's live rows.
///
/// None that is picked outweighs the others together, so a row's shard at least doubles whenever it is rebuilt.
pub(super) fn to_merge(live: &[usize], new: usize, rows_per_shard: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..live.len()).collect();
    order.sort_by_key(|shard| live[*shard]);
    let (mut total, mut count) = (new, 0);
    for (rank, rows) in order.iter().map(|shard| live[*shard]).enumerate() {
        if total + rows > rows_per_shard {
            break;
        }
        if rank + 2 >= MERGED_AT_ONCE && rows <= total {
            count = rank + 1;
        }
        total += rows;
    }
    order.truncate(count);
    order
}

/// Divides the rows of all files, in order, into the fewest even shares.
pub(super) fn divide(pending: Vec<Rows>, rows_per_shard: usize) -> Vec<Vec<(usize, Rows)>> {
    let total: u64 = pending.iter().map(Rows::count).sum();
    let size = total.div_ceil(total.div_ceil(rows_per_shard as u64).max(1));
    let (mut shards, mut room) = (Vec::<Vec<(usize, Rows)>>::new(), 0);
    for (file, mut rows) in pending.into_iter().enumerate() {
        while !rows.is_empty() {
            if room == 0 {
                shards.push(Vec::new());
                room = size;
            }
            let taken = rows.split_front(rows.end_of_first(room));
            room -= taken.count();
            let last = shards.len() - 1;
            shards[last].push((file, taken));
        }
    }
    shards
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_appends_leave_few_shards_and_rebuild_each_row_a_few_times() {
        let (mut shards, mut built) = (vec![1_000_000], 0);
        for _ in 0..1000 {
            let merged = to_merge(&shards, 100, 2_000_000);
            let rows = 100 + merged.iter().map(|shard| shards[*shard]).sum::<usize>();
            shards = (0..shards.len()).filter(|shard| !merged.contains(shard)).map(|shard| shards[shard]).collect();
            shards.push(rows);
            built += rows;
            assert!(shards.len() <= 12, "{shards:?}");
        }
        assert!(shards.contains(&1_000_000) && built < 10 * 100_000, "{built}");
    }
}
