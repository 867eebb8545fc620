//! Deletion vectors. One in a file has the same bytes as one of Iceberg's.

use icestitch_scan::{BaseFile, DeleteFile, DeleteKind, Error, Result};
use roaring::RoaringTreemap;
use serde::Deserialize;

use crate::actions::resolve;

const Z85: &[u8; 85] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
const UUID_CHARACTERS: usize = 20;
/// Its length before it, and its checksum after it.
const FRAME_BYTES: u64 = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    storage_type: String,
    path_or_inline_dv: String,
    offset: Option<u32>,
    size_in_bytes: u32,
    cardinality: u64,
}

impl Descriptor {
    /// With the path of its data file, this is what an action adds or removes.
    pub(crate) fn identity(&self) -> String {
        format!("{}{}@{}", self.storage_type, self.path_or_inline_dv, self.offset.unwrap_or(0))
    }

    pub(crate) fn open(&self, table: &str) -> Result<DeleteFile> {
        let damaged = || Error::corrupt(table, "the log has a deletion vector that cannot be read");
        let path = match self.storage_type.as_str() {
            "i" => return Ok(DeleteFile::of_positions(&self.identity(), self.inline().ok_or_else(damaged)?)),
            "p" => resolve(table, &self.path_or_inline_dv),
            "u" => self.path_by_uuid(table).ok_or_else(damaged)?,
            _ => return Err(damaged()),
        };
        let start = u64::from(self.offset.unwrap_or(0));
        let bytes = start..start + u64::from(self.size_in_bytes) + FRAME_BYTES;
        Ok(DeleteFile::new(BaseFile::new(&path, 0, self.cardinality), DeleteKind::Vector(bytes)))
    }

    fn inline(&self) -> Option<RoaringTreemap> {
        let bytes = decode(&self.path_or_inline_dv)?;
        let positions = RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok()?;
        (positions.len() == self.cardinality).then_some(positions)
    }

    fn path_by_uuid(&self, table: &str) -> Option<String> {
        let text = &self.path_or_inline_dv;
        let (folder, uuid) = text.split_at_checked(text.len().checked_sub(UUID_CHARACTERS)?)?;
        let name = format!("deletion_vector_{}.bin", uuid::Uuid::from_slice(&decode(uuid)?).ok()?);
        Some(if folder.is_empty() { format!("{table}/{name}") } else { format!("{table}/{folder}/{name}") })
    }
}

/// Each five characters are four bytes.
fn decode(text: &str) -> Option<Vec<u8>> {
    let (groups, []) = text.as_bytes().as_chunks::<5>() else { return None };
    let add =
        |sum: u32, letter: &u8| sum.checked_mul(85)?.checked_add(Z85.iter().position(|known| known == letter)? as u32);
    let words = groups.iter().map(|group| group.iter().try_fold(0, add).map(u32::to_be_bytes));
    Some(words.collect::<Option<Vec<_>>>()?.concat())
}
