//! Merges small manifests, so that a snapshot's list grows with the logarithm of the commits.
//!
//! Only manifests of about one size are merged. Java merges all small ones each time, and so writes the same entries
//! again and again.

use std::collections::BTreeMap;

use icestitch_metadata::{ManifestContent, ManifestEntry, ManifestFile, MetricsFilter};
use icestitch_scan::{ReadContext, Result};

use super::Draft;
use crate::version::{MERGES_MANIFESTS, flag, read_entries, whole_number};

const MERGED_AT_ONCE: u64 = 16;
const TARGET_BYTES: u64 = 8 << 20;

impl Draft<'_> {
    /// Manifests that list the same live files as `kept`.
    pub(super) fn merged(&mut self, kept: Vec<ManifestFile>) -> Result<Vec<ManifestFile>> {
        let view = std::sync::Arc::clone(&self.source);
        let table = self.view.metadata();
        let count = whole_number(table, "commit.manifest.min-count-to-merge")?.unwrap_or(MERGED_AT_ONCE).max(2);
        let target: u64 = whole_number(table, "commit.manifest.target-size-bytes")?.unwrap_or(TARGET_BYTES);
        let mut tiers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, manifest) in kept.iter().enumerate().filter(|(_, manifest)| manifest.length < target / 2) {
            let files = manifest.added_files.unwrap_or(0) + manifest.existing_files.unwrap_or(0);
            // Rows from before an upgrade to format 3 get their ids by the place of their manifest.
            let is_data = manifest.content == ManifestContent::Data;
            if !is_data || table.format_version() < 3 || manifest.first_row_id.is_some() {
                tiers.entry((files.max(1).ilog(count), is_data, manifest.spec_id)).or_default().push(at);
            }
        }
        let full = tiers.into_values().find(|tier| tier.len() as u64 >= count);
        let Some(mut chosen) = full.filter(|_| flag(table, MERGES_MANIFESTS) != Some(false)) else { return Ok(kept) };
        let mut bytes = 0;
        chosen.retain(|at| {
            bytes += kept[*at].length;
            bytes - kept[*at].length < target
        });

        let entries = view.readers().map(&chosen, |at| read_entries(&view, &kept[*at], MetricsFilter::All))?;
        let entries: Vec<_> = entries.into_iter().flatten().map(ManifestEntry::into_existing).collect();
        let merged = self.put_main_manifest(kept[chosen[0]].spec_id, kept[chosen[0]].content, &entries)?;
        let place = |(at, manifest)| {
            if at == chosen[0] { Some(merged.clone()) } else { chosen.binary_search(&at).is_err().then_some(manifest) }
        };
        Ok(kept.into_iter().enumerate().filter_map(place).collect())
    }
}
