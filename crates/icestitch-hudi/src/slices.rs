//! Picks the base file of each file group, from a listing of the table.

use std::collections::{BTreeMap, HashMap, HashSet};

use icestitch_scan::{Error, InputKind, Result};

use crate::timeline::{Timeline, Write, number_of};

/// A partition and a file id.
type Group<'a> = (&'a str, &'a str);

/// What the path of a base file or a log file says.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub(crate) path: &'a str,
    group: Group<'a>,
    pub(crate) time: i64,
    is_log: bool,
}

impl<'a> Name<'a> {
    /// A base file is `ID_TOKEN_TIME.parquet`, and a log file `.ID_TIME.log.NUMBER_TOKEN`.
    fn parse(path: &'a str) -> Option<Self> {
        let (partition, name) = path.rsplit_once('/').unwrap_or(("", path));
        let log = name.strip_prefix('.').filter(|name| !name.ends_with(".cdc") && !name.ends_with(".crc"));
        let (id, time, is_log) = match log {
            Some(log) => log.split_once(".log.")?.0.rsplit_once('_').map(|(id, time)| (id, time, true))?,
            None => {
                let (rest, time) = name.strip_suffix(".parquet")?.rsplit_once('_')?;
                (rest.rsplit_once('_')?.0, time, false)
            }
        };
        Some(Self { path, group: (partition, id), time: number_of(time)?, is_log })
    }
}

/// The base files as of `version`, each with its rows if the timeline has them. `listed` has paths inside the table.
pub(crate) fn base_files<'a>(
    timeline: &Timeline,
    writes: &'a BTreeMap<i64, Write>,
    listed: &[&'a str],
    version: i64,
) -> Result<Vec<(Name<'a>, Option<u64>)>> {
    let written =
        |write: &'a Write| write.written().filter_map(|stat| Some((Name::parse(stat.path.as_deref()?)?, stat)));
    let mut paths = writes.values().flat_map(Write::written).filter_map(|stat| stat.path.as_deref());
    if let Some(path) = paths.find(|path| Name::parse(path).is_none() && !path.ends_with(".cdc")) {
        return Err(Error::Unsupported(format!("the Hudi table has the file {path}, which Hudi itself did not name")));
    }
    let so_far = || writes.range(..=version).map(|(_, write)| write);
    let replaced: HashSet<Group> = so_far().flat_map(Write::replaced).collect();
    let names: Vec<Name> =
        listed.iter().filter(|path| !path.starts_with(".hoodie/")).filter_map(|path| Name::parse(path)).collect();

    // An active write names its files, which leaves out those of a task that ran twice. Only the listing has older ones.
    let archived = names.iter().filter(|name| {
        name.time <= version && !writes.contains_key(&name.time) && timeline.completion(name.time).is_some()
    });
    let known = archived.map(|name| (*name, None, name.time));
    let known = known.chain(
        writes
            .range(..=version)
            .flat_map(|(time, write)| written(write).map(|(name, stat)| (name, stat.num_writes, *time))),
    );
    let (logs, mut bases): (Vec<_>, Vec<_>) =
        known.filter(|(name, ..)| !replaced.contains(&name.group)).partition(|(name, ..)| name.is_log);
    bases.sort_by_key(|(name, ..)| name.time);
    let latest: HashMap<Group, _> = bases.into_iter().map(|(name, rows, _)| (name.group, (name, rows))).collect();

    // A compaction takes in the log files of the writes that were complete when it began.
    let is_unmerged = |(log, _, time): &&(Name, _, i64)| {
        latest.get(&log.group).is_none_or(|(base, _)| timeline.completion(*time) >= Some(base.time))
    };
    if let Some((log, ..)) = logs.iter().find(is_unmerged) {
        return Err(Error::Unsupported(format!(
            "a file slice of the Hudi table has log files, such as {}, and icestitch reads only base files; run Hudi's compaction first",
            log.path
        )));
    }

    // A clean leaves no trace of a group in the listing, but the write that ended its slice names it.
    let (present, mut is_whole): (HashSet<&str>, _) = (listed.iter().copied().collect(), true);
    let mut seen: HashSet<Group> = latest.keys().copied().collect();
    for write in writes.range(version + 1..).map(|(_, write)| write) {
        for (name, stat) in written(write) {
            let before =
                stat.prev_commit.as_deref().and_then(number_of).filter(|time| *time <= version && !name.is_log);
            is_whole &= before.is_none_or(|time| latest.get(&name.group).is_some_and(|(base, _)| base.time >= time));
            seen.insert(name.group);
        }
        is_whole &= write.replaced().all(|group| seen.contains(&group) || replaced.contains(&group));
    }
    match is_whole && latest.values().all(|(name, _)| present.contains(name.path)) {
        true => Ok(latest.into_values().collect()),
        false => Err(InputKind::NoSuchVersion.error(format!(
            "version {version} cannot be read, because Hudi's clean has removed some of its files, or they are lost"
        ))),
    }
}
