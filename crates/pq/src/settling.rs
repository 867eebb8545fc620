//! When a scan of lists may stop.
//!
//! Lists are scanned nearest first. Each doubling of them supplies fewer of the best rows than the one before, so what
//! the later half supplied is about what all the unread lists still hold.

/// How many of the best rows are watched, at least. A share of only `k` would be left to chance.
pub(crate) const WATCHED: usize = 100;

/// By how much to multiply the lists, if the later half of them supplied `share` of the best rows, which is over `limit`.
///
/// Each step is a round trip to storage, so it aims to need no further one.
pub(crate) fn growth(share: f64, limit: f64) -> Option<f64> {
    (share > limit).then(|| (1.5 * share / limit).min(8.0))
}
