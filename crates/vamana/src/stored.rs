//! Access to a stored graph that checks each block the first time that it is used.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use pq::parts::{Space, prefetch};

use crate::error::{Error, damaged};
use crate::format::{HAS_DUPLICATES, Header, Part, Plan, read_head, words};

/// What opening a graph keeps.
pub(crate) struct Head {
    pub header: Header,
    pub plan: Plan,
    pub space: Space,
    /// The centre of the space, in the units of the vectors.
    pub mean: Vec<f32>,
    pub entries: Vec<u32>,
    /// The numbers of all the rows of the projection, to score them by.
    pub axes: Vec<u32>,
    verified: Vec<AtomicBool>,
    /// For each part, the blocks that are still to be verified.
    pending: [AtomicUsize; 5],
}

impl Head {
    pub(crate) fn read(blob: &[u8]) -> Result<Self, Error> {
        let (header, plan) = read_head(blob)?;
        let entries: Vec<u32> = words(&blob[plan.entries.clone()]).collect();
        if entries.iter().any(|&entry| entry >= header.nodes) {
            return Err(damaged("an entry point is not a node"));
        }
        let centre: Vec<f32> = bytemuck::pod_collect_to_vec(&blob[plan.centre.clone()]);
        Ok(Self {
            mean: centre.iter().map(|value| value / header.scale).collect(),
            space: Space::new(plan.metric, header.scale, centre),
            entries,
            axes: (0..header.code_dimension).collect(),
            verified: std::iter::repeat_with(AtomicBool::default).take(plan.checksums.len() / 4).collect(),
            pending: Part::ALL.map(|part| plan.section(part).blocks.len().into()),
            header,
            plan,
        })
    }
}

/// A graph's head together with its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub head: &'a Head,
    pub blob: &'a [u8],
}

impl<'a> Stored<'a> {
    #[inline]
    pub(crate) fn array(self, part: Part) -> Array<'a> {
        let section = self.head.plan.section(part);
        Array {
            bytes: &self.blob[section.bytes.clone()],
            stride: section.stride,
            settled: self.head.pending[part as usize].load(Relaxed) == 0,
            verified: &self.head.verified[section.blocks.clone()],
            shift: section.shift,
            part,
            stored: self,
        }
    }

    pub(crate) fn verify(self) -> Result<(), Error> {
        let blocks = |part| 0..self.head.plan.section(part).blocks.len();
        Part::ALL.into_iter().try_for_each(|part| blocks(part).try_for_each(|block| self.verify_block(part, block)))
    }

    /// Checks a block's checksum, and that the numbers in it are in range, so that no reader of it need check again.
    #[cold]
    #[inline(never)]
    fn verify_block(self, part: Part, block: usize) -> Result<(), Error> {
        let Head { header, plan, verified, pending, .. } = self.head;
        let section = plan.section(part);
        let (number, len) = (section.blocks.start + block, section.stride << section.shift);
        let bytes = &self.blob[section.bytes.clone()][block * len..];
        let bytes = &bytes[..len.min(bytes.len())];
        if words(&self.blob[plan.checksums.start + 4 * number..]).next() != Some(crc32fast::hash(bytes)) {
            return Err(damaged(format!("block {block} of its {} fails its checksum", part.name())));
        }
        let in_range = match part {
            Part::Edges => words(bytes).fold(0, u32::max) < header.nodes,
            Part::FirstRows => words(bytes).all(|row| row & !HAS_DUPLICATES < header.rows),
            Part::Links => {
                ((block as u32) << section.shift..).zip(bytes.chunks(8).map(link)).all(|(row, [node, next])| {
                    node < header.nodes && (next == 0 || (row + 1..header.rows).contains(&next))
                })
            }
            Part::Codes | Part::Vectors => true,
        };
        if !in_range {
            return Err(damaged(format!("block {block} of its {} holds a number that is out of range", part.name())));
        }
        if !verified[number].swap(true, Relaxed) {
            pending[part as usize].fetch_sub(1, Relaxed);
        }
        Ok(())
    }
}

/// Decodes a row's link: its node, and the next row with the same vector or zero.
#[inline]
pub(crate) fn link(record: &[u8]) -> [u32; 2] {
    bytemuck::pod_read_unaligned(record)
}

/// One part of a stored graph.
#[derive(Clone, Copy)]
pub(crate) struct Array<'a> {
    /// Only records that passed [`Self::check`] may be read from here.
    pub bytes: &'a [u8],
    stride: usize,
    /// Whether every block is verified.
    settled: bool,
    verified: &'a [AtomicBool],
    shift: u32,
    part: Part,
    stored: Stored<'a>,
}

impl<'a> Array<'a> {
    #[inline(always)]
    pub(crate) fn check(&self, records: &[u32]) -> Result<(), Error> {
        if !self.settled {
            for &record in records {
                let block = record as usize >> self.shift;
                if !self.verified[block].load(Relaxed) {
                    self.stored.verify_block(self.part, block)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn get(&self, record: u32) -> Result<&'a [u8], Error> {
        self.check(&[record])?;
        Ok(&self.bytes[record as usize * self.stride..][..self.stride])
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, records: &[u32]) {
        macro_rules! lines {
            ($len:expr) => {
                records.iter().for_each(|&record| prefetch(self.bytes, record as usize * self.stride, $len))
            };
        }
        // Constant lengths unroll.
        match self.stride {
            ..=64 => lines!(64),
            128 => lines!(128),
            192 => lines!(192),
            256 => lines!(256),
            len => lines!(len),
        }
    }
}
