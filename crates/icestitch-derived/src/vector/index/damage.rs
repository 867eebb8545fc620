//! Finds the shards that a refresh must build again because their files are damaged or gone.

use std::sync::Arc;

use icestitch_scan::{Column, Error, Result};
use icestitch_storage::Storage;

use super::{Routing, ShardEntry, TreeEntry};
use crate::artifact::{Part, Span};
use crate::host::{Host, View};
use crate::vector::search::Searches;

/// The bytes that are checked at a time, which bounds how much of a mapped shard is resident.
const PIECE_BYTES: u64 = 8 << 20;
/// Reading a larger tree would cost a small refresh more than its own work.
const MOST_CHECKED_BYTES: u64 = 256 << 20;

impl ShardEntry {
    /// A local file is checked in full. Of a remote one or a large tree, only the length is.
    fn check(&self, view: &View) -> Result<()> {
        let own = self.blobs.iter().flat_map(|blobs| [blobs.lists, blobs.digests].into_iter().chain(blobs.graph));
        let mut blobs: Vec<(usize, Span)> = own.map(|span| (0, span)).collect();
        if self.parts().map(|part| part.size).fold(0, u64::saturating_add) <= MOST_CHECKED_BYTES {
            blobs.extend(self.tree.iter().flat_map(TreeEntry::blobs));
        }
        let check = |(number, part): &(usize, &Part)| {
            check_part(view.storage(), part, blobs.iter().filter(|blob| blob.0 == *number).map(|blob| blob.1))
        };
        view.readers().map(&self.parts().enumerate().collect::<Vec<_>>(), check).map(drop)
    }
}

fn check_part(storage: &Storage, part: &Part, blobs: impl Iterator<Item = Span>) -> Result<()> {
    let (path, expected) = (&part.path, part.size);
    let file = storage.uncached().open(path)?;
    let (_, len) = file.tail(1)?;
    if len != expected {
        return Err(Error::corrupt(path, format!("it has {len} bytes where the index expects {expected}")));
    }
    for blob in blobs.filter(|_| file.is_local()) {
        let (range, mut checksum) = (blob.range(), crc32fast::Hasher::new());
        for start in range.clone().step_by(PIECE_BYTES as usize) {
            checksum.update(&file.read(start..range.end.min(start.saturating_add(PIECE_BYTES)))?);
        }
        if checksum.finalize() != blob.2 {
            return Err(Error::corrupt(path, format!("the blob at byte {} fails its checksum", blob.0)));
        }
    }
    Ok(())
}

impl Routing {
    /// Drops the damaged shards, whose rows are then pending. Says whether there were any.
    pub(super) fn drop_damaged(&mut self, host: &Arc<dyn Host>, view: &View, column: &Column) -> Result<bool> {
        let causes = view.readers().map(&self.shards, |shard| match shard.check(view) {
            Ok(()) => {
                let has_failed = host.cache().of::<Searches>().has_failed(column, &shard.part.path);
                Ok(has_failed.then(|| (shard.part.path.clone(), "a search could not read it".to_owned())))
            }
            Err(Error::Corrupt { file, cause }) => Ok(Some((file, cause))),
            Err(error) => Err(error),
        })?;
        let before = self.shards.len();
        for (shard, cause) in std::mem::take(&mut self.shards).into_iter().zip(causes) {
            match cause {
                None => self.shards.push(shard),
                Some((file, cause)) => host.warn_once(&format!(
                    "a shard of the index on {:?} is built again, because {file} is damaged: {cause}",
                    column.name()
                )),
            }
        }
        Ok(self.shards.len() < before)
    }
}
