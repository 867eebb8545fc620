//! Lays a graph out as a blob.

use bytemuck::{Zeroable, cast_slice};
use rayon::prelude::*;

use super::{Parts, Source};
use crate::Error;
use crate::format::{HAS_DUPLICATES, Header, MAGIC, Part, Plan};

/// `first` gives each row the first row with the same vector.
pub(super) fn write(source: &Source, parts: Parts, first: &[u32]) -> Result<Vec<u8>, Error> {
    let Parts { rows, codec, codes, edges, entries } = parts;
    let header = Header {
        magic: MAGIC,
        version: source.element.format_version(source.space.metric()),
        dimension: source.dimension() as u32,
        rows: first.len() as u32,
        nodes: rows.len() as u32,
        metric: source.space.metric().code(),
        element: source.element.code(),
        code_bits: codec.as_ref().map_or(0, |codec| codec.quantizer.bits() as u8),
        code_dimension: codec.as_ref().map_or(0, |codec| codec.quantizer.dimension() as u32),
        degree: edges.degree as u8,
        entries: entries.len() as u32,
        scale: source.space.scale(),
        // These suit a graph that is only scanned. Any other is measured afterwards.
        efforts: [1, 10, 100],
        recalls: [1.0; 3],
        ..Header::zeroed()
    };
    let plan = Plan::of(&header)?;
    let (first_rows, links) = link_rows(&rows, first);
    let place = |part| plan.section(part).bytes.clone();
    let mut blob = vec![0; plan.len()];
    let pieces = [
        (plan.centre.clone(), cast_slice(source.space.centre())),
        (plan.entries.clone(), cast_slice(&entries)),
        (plan.projection.clone(), codec.as_ref().map_or(&[][..], |codec| &codec.projection)),
        (place(Part::Edges), cast_slice(&edges.slots)),
        (place(Part::Codes), &codes),
        (place(Part::FirstRows), cast_slice(&first_rows)),
        (place(Part::Links), cast_slice(&links)),
    ];
    for (place, bytes) in pieces {
        blob[place]
            .par_chunks_mut(1 << 20)
            .zip(bytes.par_chunks(1 << 20))
            .for_each(|(to, from)| to.copy_from_slice(from));
    }
    let vectors = blob[place(Part::Vectors)].par_chunks_mut(plan.section(Part::Vectors).stride);
    vectors.zip(&rows).for_each(|(stored, &row)| source.element.write(source.vector(row), stored));

    let mut checksums: Vec<u32> = Vec::new();
    for section in Part::ALL.map(|part| plan.section(part)).into_iter().filter(|section| section.stride > 0) {
        checksums
            .par_extend(blob[section.bytes.clone()].par_chunks(section.stride << section.shift).map(crc32fast::hash));
    }
    blob[plan.checksums.clone()].copy_from_slice(cast_slice(&checksums));
    plan.seal(header, &mut blob);
    Ok(blob)
}

/// Returns each node's first row, flagged if it has more, and each row's node and next duplicate.
fn link_rows(rows: &[u32], first: &[u32]) -> (Vec<u32>, Vec<[u32; 2]>) {
    let mut links = vec![[0; 2]; first.len()];
    (0..).zip(rows).for_each(|(node, &row)| links[row as usize][0] = node);
    for (row, &first) in first.iter().enumerate().rev().filter(|&(row, &first)| row != first as usize) {
        links[row] = links[first as usize];
        links[first as usize][1] = row as u32;
    }
    let flagged = rows.iter().map(|&row| if links[row as usize][1] == 0 { row } else { row | HAS_DUPLICATES });
    (flagged.collect(), links)
}
