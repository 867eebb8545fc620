//! A table's settings, and its versions.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use icestitch_lake::{Description, Event, Format, Version, rows_in};
use icestitch_scan::schema::Field;
use icestitch_scan::{BaseFile, Error, InputKind, Result, Workers};
use icestitch_storage::{ErrorKind, Storage};

use crate::timeline::{Timeline, Write};
use crate::{columns, slices};

const TABLE_VERSIONS: std::ops::RangeInclusive<u32> = 3..=9;
/// From this version on, the timeline has a folder of its own.
const VERSION_OF_TIMELINE_FOLDER: u32 = 8;

/// A Hudi table.
#[derive(Clone)]
pub struct Hudi {
    table: String,
    storage: Storage,
}

struct Snapshot {
    hudi: Hudi,
    timeline_folder: String,
    timeline: Timeline,
    writes: BTreeMap<i64, Write>,
    description: Description,
}

impl Hudi {
    /// The table in the folder `table`, if one is there.
    pub fn find(storage: &Storage, table: &str) -> Result<Option<Self>> {
        let hudi = Self { table: table.to_owned(), storage: storage.clone() };
        Ok(storage.exists(&hudi.properties_path())?.then_some(hudi))
    }

    fn properties_path(&self) -> String {
        format!("{}/.hoodie/hoodie.properties", self.table)
    }

    /// The settings, and the folder of the timeline.
    fn properties(&self) -> Result<(BTreeMap<String, String>, String)> {
        let (path, storage) = (self.properties_path(), self.storage.uncached());
        // While Hudi changes the file, only its backup is there.
        let file = match storage.read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => storage.read(&format!("{path}.backup"))?,
            file => file?,
        };
        let text = String::from_utf8_lossy(&file);
        let pairs = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        let properties: BTreeMap<_, _> =
            pairs.map(|(name, value)| (name.trim().to_owned(), unescaped(value.trim()))).collect();
        let get = |name: &str, default: &'static str| {
            properties.get(&format!("hoodie.{name}")).map_or(default, String::as_str)
        };
        let version = get("table.version", "0").parse().unwrap_or(0);
        let refusals = [
            (!TABLE_VERSIONS.contains(&version), "table.version"),
            (!get("table.base.file.format", "PARQUET").eq_ignore_ascii_case("PARQUET"), "table.base.file.format"),
            (get("table.multiple.base.file.formats.enable", "") == "true", "table.multiple.base.file.formats.enable"),
            (!get("table.format", "native").eq_ignore_ascii_case("native"), "table.format"),
            (get("datasource.write.drop.partition.columns", "") == "true", "datasource.write.drop.partition.columns"),
            (!get("bootstrap.base.path", "").is_empty(), "bootstrap.base.path"),
        ];
        if let Some((_, name)) = refusals.iter().find(|(is_refused, _)| *is_refused) {
            return Err(Error::Unsupported(format!(
                "icestitch cannot read a Hudi table with hoodie.{name}={}",
                get(name, "")
            )));
        }
        let own = if version < VERSION_OF_TIMELINE_FOLDER {
            String::new()
        } else {
            format!("/{}", get("timeline.path", "timeline"))
        };
        Ok((properties, format!("{}/.hoodie{own}", self.table)))
    }

    fn writes(&self, timeline: &Timeline) -> Result<BTreeMap<i64, Write>> {
        let paths: Vec<&str> = timeline.writes.values().map(|instant| instant.path.as_str()).collect();
        let files = timeline.writes.keys().zip(&paths).zip(self.storage.read_all(&paths)?);
        files.map(|((time, path), file)| Ok((*time, Write::parse(&file, path)?))).collect()
    }

    fn load(&self, version: Option<i64>) -> Result<Arc<dyn Version>> {
        let (properties, timeline_folder) = self.properties()?;
        let timeline = Timeline::list(&self.storage, &timeline_folder)?;
        let newest = timeline.writes.keys().next_back().copied().unwrap_or(0);
        let number = version.unwrap_or(newest);
        if number != newest && (number < timeline.start || !timeline.writes.contains_key(&number)) {
            return Err(InputKind::NoSuchVersion
                .error(format!("the active timeline has no write at {number}; `history` lists those that it has")));
        }
        let writes = self.writes(&timeline)?;
        if writes.values().any(|write| write.extra("latest_schema").is_some()) {
            return Err(Error::Unsupported("icestitch cannot read a Hudi table with hoodie.schema.on.read.enable=true, whose columns may have been renamed".into()));
        }
        let mut so_far: Vec<_> = writes.range(..=number).collect();
        so_far.sort_by_key(|(time, _)| timeline.completion(**time));
        // A clustering or a compaction repeats the schema that it began with, which may be out of date.
        let is_upkeep =
            |write: &Write| matches!(write.operation_type.as_deref(), Some("CLUSTER" | "COMPACT" | "LOG_COMPACT"));
        so_far.sort_by_key(|(_, write)| !is_upkeep(write));
        let schema =
            so_far.iter().rev().find_map(|(_, write)| write.extra("schema").filter(|schema| *schema != "\"null\""));
        let schema = schema.or(properties.get("hoodie.table.create.schema").map(String::as_str));
        let columns = columns::parse(
            schema.ok_or_else(|| Error::Unsupported("the Hudi table has no schema yet; write to it first".into()))?,
        )?;
        let identity = ["hoodie.database.name", "hoodie.table.name"]
            .map(|name| properties.get(name).map_or("", String::as_str))
            .join(".");
        let description = Description { number, identity, properties, columns };
        Ok(Arc::new(Snapshot { hudi: self.clone(), timeline_folder, timeline, writes, description }))
    }
}

/// Java's property files put a backslash before some punctuation.
fn unescaped(value: &str) -> String {
    let mut letters = value.chars();
    std::iter::from_fn(|| letters.next().and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) }))
        .collect()
}

impl Format for Hudi {
    fn name(&self) -> &'static str {
        "Hudi"
    }

    fn spared_folder(&self) -> &'static str {
        ".hoodie/.aux/icestitch"
    }

    fn newest(&self, known: Option<&Arc<dyn Version>>) -> Result<Arc<dyn Version>> {
        if let Some((known, snapshot)) =
            known.and_then(|known| Some((known, (&**known as &dyn Any).downcast_ref::<Snapshot>()?)))
            && !snapshot.writes.is_empty()
            && Timeline::list(&self.storage, &snapshot.timeline_folder)? == snapshot.timeline
        {
            return Ok(Arc::clone(known));
        }
        self.load(None)
    }

    fn at(&self, number: i64) -> Result<Arc<dyn Version>> {
        self.load(Some(number))
    }

    fn history(&self) -> Result<Vec<Event>> {
        let timeline = Timeline::list(&self.storage, &self.properties()?.1)?;
        // An instant's own time may be in its writer's zone.
        let event = |(number, write): (i64, Write)| Event {
            number,
            time: timeline.writes[&number].modified.into(),
            operation: write.operation_type.unwrap_or("unknown".into()).to_lowercase(),
        };
        Ok(self.writes(&timeline)?.split_off(&timeline.start).into_iter().map(event).collect())
    }
}

impl Version for Snapshot {
    fn description(&self) -> &Description {
        &self.description
    }

    fn files(&self, _: &[Field]) -> Result<Vec<BaseFile>> {
        let Hudi { table, storage } = &self.hudi;
        let listed = storage.list(table)?;
        let inside: Vec<&str> = listed.iter().map(|entry| &entry.location[table.len() + 1..]).collect();
        // A write and a clean may have come since the timeline was read, and only they tell what is missing.
        let timeline = Timeline::list(storage, &self.timeline_folder)?;
        let mut later = if timeline == self.timeline { None } else { Some(self.hudi.writes(&timeline)?) };
        if let Some(writes) = &mut later {
            writes.retain(|time, _| *time > self.description.number || self.writes.contains_key(time));
        }
        let files =
            slices::base_files(&timeline, later.as_ref().unwrap_or(&self.writes), &inside, self.description.number)?;
        Workers::waiting().map(&files, |(name, rows)| {
            let path = format!("{table}/{}", name.path);
            Ok(BaseFile::new(&path, name.time, rows_in(storage, &path, *rows)?))
        })
    }
}
