//! Pairs the rows that left a file with those that arrived in another, in bounded memory.

use bytemuck::{Pod, Zeroable};
use icestitch_iceberg::{Spill, ViewReader};
use icestitch_scan::{Columns, Leaf, Progress, ReadContext, Result, Rows, Source, reserved};
use roaring::RoaringTreemap;

use super::versions::{ChangeKind, ChangedRows, Versions, content_digests};

/// About how many rows are sorted at a time.
const PARTITION_ROWS: u64 = 1_000_000;

#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct MovedRow {
    identity: [u64; 2],
    content: [u64; 2],
    /// The index of its part. Those that left come first.
    part: u32,
    position: u32,
}

/// A row that left and arrived with the same values is no change, and one with other values is an update.
pub(super) fn pair_moved_rows(
    versions: &Versions,
    mut found: Vec<ChangedRows>,
    progress: &Progress,
) -> Result<Vec<ChangedRows>> {
    let mut moved: Vec<_> = found.extract_if(.., |changed| changed.kind != ChangeKind::Update).collect();
    moved.sort_by(|a, b| (a.kind, &a.file.key).cmp(&(b.kind, &b.file.key)));
    let first_arrived = moved.partition_point(|part| part.kind == ChangeKind::Delete);
    if first_arrived == 0 || first_arrived == moved.len() {
        found.append(&mut moved);
        return Ok(found);
    }
    let partitions = moved.iter().map(|part| part.rows.count()).sum::<u64>() / PARTITION_ROWS + 1;
    let rows = digest_rows(versions, &moved, partitions, progress)?;
    let (mut paired, mut updated) = (vec![RoaringTreemap::new(); moved.len()], vec![Vec::new(); moved.len()]);
    for partition in rows.partitions() {
        let mut rows = rows.read(partition)?;
        rows.sort_unstable();
        for same_row in rows.chunk_by(|a, b| a.identity == b.identity) {
            let (mut left, mut arrived) = (Vec::new(), Vec::new());
            let mut pair = |pairs: [&MovedRow; 2]| {
                for row in pairs {
                    paired[row.part as usize].insert(row.position.into());
                }
            };
            for alike in same_row.chunk_by(|a, b| a.content == b.content) {
                let (old, new) = alike.split_at(alike.partition_point(|row| (row.part as usize) < first_arrived));
                old.iter().zip(new).for_each(|(old, new)| pair([old, new]));
                left.extend(old.iter().skip(new.len()));
                arrived.extend(new.iter().skip(old.len()));
            }
            for (old, new) in left.into_iter().zip(arrived) {
                pair([old, new]);
                updated[new.part as usize].push(u64::from(new.position));
            }
        }
        progress.advance(0)?;
    }
    for ((ChangedRows { kind, file, rows }, paired), updated) in moved.into_iter().zip(paired).zip(updated) {
        found.extend(ChangedRows::unless_empty(ChangeKind::Update, &file, Rows::of(rows.range(), updated)));
        found.extend(ChangedRows::unless_empty(kind, &file, rows.without_positions(&paired)));
    }
    Ok(found)
}

/// The fields that tell a row whatever its other values: the key, or else the row id. Without any, only its values do.
fn identity(versions: &Versions, moved: &[ChangedRows]) -> Result<Vec<Leaf>> {
    let (before, after) = (versions.before.view(), versions.after.view());
    let key = after.schema().identifier_field_ids();
    if !key.is_empty() && key.iter().all(|id| before.schema().field_by_id(*id).is_some()) {
        return after.key();
    }
    let has_ids = moved.iter().all(|part| part.file.data().first_row_id.is_some());
    Ok(Leaf::whole(after.column_by_id(reserved::ROW_ID)?.filter(|_| has_ids)))
}

fn digest_rows(
    versions: &Versions,
    moved: &[ChangedRows],
    partitions: u64,
    progress: &Progress,
) -> Result<Spill<MovedRow>> {
    let (rows, identity) = (Spill::default(), identity(versions, moved)?);
    versions.after.view().readers().map(
        &moved.iter().zip(0..).collect::<Vec<_>>(),
        |(ChangedRows { kind, file, rows: wanted }, part)| {
            let side = if *kind == ChangeKind::Delete { &versions.before } else { &versions.after };
            let mut sources: Vec<Source> = identity.iter().map(|leaf| Source::of_main(file, &leaf.column)).collect();
            sources.extend(side.sources(file, &versions.compared)?);
            for window in ViewReader::new(side.view(), file).bind(&sources)?.stream(wanted.clone()) {
                let window = window?;
                let (keys, values) = window.columns.split_at(identity.len());
                let keys =
                    identity.iter().zip(keys).map(|(leaf, column)| leaf.values(column)).collect::<Result<Vec<_>>>()?;
                let contents = content_digests(values)?;
                let identities = if keys.is_empty() { contents.clone() } else { content_digests(&keys)? };
                let described = identities.into_iter().zip(contents).zip(window.rows.positions()).map(
                    |((identity, content), position)| {
                        let [identity, content]: [[u64; 2]; 2] = bytemuck::cast([identity, content]);
                        (
                            (identity[0] % partitions) as usize,
                            MovedRow { identity, content, part: *part, position: position as u32 },
                        )
                    },
                );
                rows.extend(described)?;
                progress.advance(window.rows.count())?;
            }
            Ok(())
        },
    )?;
    Ok(rows)
}
