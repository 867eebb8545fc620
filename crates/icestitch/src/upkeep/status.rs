//! What is unpublished, stale or unindexed, and what to run about it.

use std::fmt;
use std::sync::Arc;

use icestitch_derived::{ArtifactInfo, TableView};
use icestitch_iceberg::copies::has_first_layout;
use icestitch_iceberg::{BRANCH, Handle, MainSnapshot, Scan, View, moves_for_read, unfollowed_properties};
use icestitch_scan::{Columns, Error, Ids, Result, counted, unless_damaged};
use serde::Serialize;

use crate::derive::derived_columns;
use crate::family::exclusive_in_main;
use crate::optimize::optimize_advice;
use crate::publish::{in_order, some_names, unpublished_columns};

/// A table at a glance.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The version.
    pub version: i64,
    /// The number of live rows.
    pub rows: u64,
    /// The number of columns.
    pub columns: usize,
    /// The number of base files.
    pub files: usize,
    /// The columns that [`Table::unpublished_columns`](crate::Table::unpublished_columns) lists.
    pub unpublished: Vec<String>,
    /// The columns that other engines cannot name, those of exclusive families included.
    pub private: Vec<String>,
    /// Whether other engines use the table, so that a change of a published column is written through.
    pub shared: bool,
    /// Its indexes, statistics and blobs, each with its size and freshness. Their kinds and names are for people.
    pub artifacts: Vec<ArtifactInfo>,
    /// What wants attention, the most pressing first.
    pub findings: Vec<Finding>,
}

/// Something that wants attention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is, in a sentence.
    pub message: String,
    /// The columns that it concerns.
    pub columns: Vec<String>,
    /// The operation that deals with it, such as `sync`, `refresh` or `publish`.
    pub run: Option<&'static str>,
}

impl Finding {
    /// `message` is given a short list of the columns.
    fn new(columns: Vec<String>, run: impl Into<Option<&'static str>>, message: impl FnOnce(String) -> String) -> Self {
        Self { message: message(some_names(&columns)), columns, run: run.into() }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, rows, columns, files, .. } = self;
        write!(
            f,
            "version {version}: {} and {} in {}",
            counted(rows, "row"),
            counted(columns, "column"),
            counted(files, "file")
        )?;
        if !self.private.is_empty() {
            write!(f, "\n  private: {}", some_names(&self.private))?;
        }
        for ArtifactInfo { kind, name, bytes, fresh, .. } in &self.artifacts {
            write!(f, "\n  {kind} {name:?}: {bytes} bytes, {}", if *fresh { "fresh" } else { "stale" })?;
        }
        for Finding { message, run, .. } in &self.findings {
            write!(f, "\n- {message}{}", run.map_or(String::new(), |run| format!(": run `{run}`")))?;
        }
        if self.findings.is_empty() { f.write_str("\nnothing to do") } else { Ok(()) }
    }
}

pub(crate) fn status(table: &Handle) -> Result<Status> {
    let view = table.view()?;
    let mut findings = Vec::from_iter(endangered_root(&view)?);
    findings.extend(unsettled(&view)?);
    findings.extend(moved_rows(&view)?);
    findings.extend(or_finding(families(&view))?.unwrap_or_else(|denied| vec![denied]));
    for column in or_finding(derived_columns(table))?.unwrap_or_default() {
        let (rows, in_sql) = (column.stale_rows, column.sql.is_some());
        let effect = if in_sql {
            "must be computed during each read"
        } else {
            "will read NULL until `refresh` is given its function, in Python or Rust"
        };
        findings.extend(match column.problem {
            Some(problem) => Some(Finding::new(vec![column.name], None, |name| {
                format!("the derived column {name} has a problem: {problem}")
            })),
            None => (column.stale_files > 0).then(|| {
                Finding::new(vec![column.name], in_sql.then_some("refresh"), |name| {
                    format!("up to {} of the derived column {name} {effect}", counted(rows, "row"))
                })
            }),
        });
    }
    let artifacts: Vec<_> =
        icestitch_derived::artifacts(&table.host())?.into_iter().map(ArtifactInfo::in_plain_words).collect();
    for ArtifactInfo { kind, name, columns, stale_files, problem, .. } in
        artifacts.iter().filter(|artifact| !artifact.fresh)
    {
        let cause = match (problem, stale_files) {
            (Some(problem), _) => format!("cannot be checked: {problem}"),
            (None, _) if kind == "blob" => {
                "was made from rows that have changed; put it again, or delete it".to_owned()
            }
            (None, 0) => "describes rows that have changed".to_owned(),
            (None, count) => format!("lags behind in {}", counted(count, "file")),
        };
        findings.push(Finding::new(
            columns.clone(),
            (problem.is_none() && kind != "blob").then_some("refresh"),
            |_| format!("the {kind} {name:?} {cause}"),
        ));
    }
    let rows = Scan::new(table)?.count()?;
    let advice =
        if view.lake().is_some() { None } else { or_finding(optimize_advice(&view, rows))?.unwrap_or_default() };
    findings.extend(advice.map(|message| Finding::new(Vec::new(), "optimize", |_| message)));
    let of_history = icestitch_history::advice(&view)?.into_iter();
    findings.extend(
        of_history
            .map(|(message, is_for_expire)| Finding::new(Vec::new(), is_for_expire.then_some("expire"), |_| message)),
    );
    for name in unfollowed_properties(view.metadata()) {
        findings.push(Finding::new(Vec::new(), None, |_| format!("the files that icestitch writes do not follow the table property {name}; a rewrite by an engine that does applies it")));
    }
    let (unpublished, private) = (unpublished_columns(table)?, in_order(&view, &view.publicity().private));
    let (columns, files) = (view.schema().fields().len(), view.files()?.len());
    Ok(Status {
        version: view.version(),
        rows,
        columns,
        files,
        unpublished,
        private,
        shared: view.is_shared()?,
        artifacts,
        findings,
    })
}

/// A doubt, or a family that this identity may not read, is something to report and no reason to fail.
fn or_finding<T>(outcome: Result<T>) -> Result<Result<T, Finding>> {
    match outcome {
        Err(error @ Error::NeedsSync(_)) => Ok(Err(Finding::new(Vec::new(), None, |_| error.to_string()))),
        Err(Error::Storage(error)) if error.kind() == icestitch_storage::ErrorKind::Denied => {
            Ok(Err(Finding::new(Vec::new(), None, |_| error.to_string())))
        }
        outcome => outcome.map(Ok),
    }
}

/// The columns that are neither private nor current in `main`, and those whose names another engine has taken.
fn unsettled(view: &View) -> Result<Vec<Finding>> {
    let (stale, exclusive) = (view.stale_fields()?, view.exclusive_fields()?);
    let (old, null) = (in_order(view, &stale.without(&exclusive)), in_order(view, &stale.intersection(&exclusive)));
    let mut findings = Vec::new();
    if !old.is_empty() {
        let message = |list| {
            format!("other engines read stale values of {list}. `unpublish` hides those, and `publish` replaces them")
        };
        findings.push(Finding::new(old, "publish", message));
    }
    if !null.is_empty() {
        findings.push(Finding::new(null, "unpublish", |list| {
            format!("other engines read NULL in place of the exclusive {list}")
        }));
    }
    if let Err(clash) = view.publicity().require_no_clash() {
        findings.push(Finding::new(Vec::new(), None, |_| clash.to_string()));
    }
    Ok(findings)
}

fn endangered_root(view: &View) -> Result<Option<Finding>> {
    let Some(side) = view.side() else { return Ok(None) };
    let message = match unless_damaged(side.check_root_files(view))? {
        None => "the root or its copy is missing or damaged, so other files may be too",
        Some(()) if view.metadata().head(BRANCH).is_some_and(has_first_layout) => {
            "files of icestitch lie in the metadata folder, where Trino's orphan clean-up would delete them"
        }
        Some(()) => return Ok(None),
    };
    Ok(Some(Finding::new(Vec::new(), "repair", |_| message.to_owned())))
}

fn moved_rows(view: &Arc<View>) -> Result<Vec<Finding>> {
    let (mut findings, mut followed, mut pinned) = (Vec::<Finding>::new(), Ids::default(), 0);
    let root = view.root()?;
    for entry in root.column_sets.iter().filter(|entry| Some(entry.reconciled) != view.main_id()) {
        match or_finding(view.column_set(entry).and_then(|set| moves_for_read(view, entry, &set, &entry.fields)))? {
            Ok(moves) => followed = moves.map_or(followed.clone(), |_| followed.union(&entry.fields)),
            Err(doubt) => match findings.iter_mut().find(|known| known.message == doubt.message) {
                Some(known) => known.columns.extend(view.names_of(&entry.fields)),
                None => findings.push(Finding { columns: view.names_of(&entry.fields), ..doubt }),
            },
        }
    }
    if !followed.is_empty() {
        let message = |list| format!("another engine moved rows of {list}, and each read has to follow them");
        findings.push(Finding::new(view.names_of(&followed), "sync", message));
    }
    let current = view.files()?;
    for anchor in root.anchors.iter().filter(|anchor| Some(anchor.snapshot_id) != view.main_id()) {
        let files = MainSnapshot::anchored(view, anchor)?.files(view)?;
        pinned = pinned
            .max(files.iter().filter(|old| current.binary_search_by(|file| file.key.cmp(&old.key)).is_err()).count());
    }
    if pinned > 0 {
        let message = |_| format!("the side branch keeps {pinned} base files that main has removed from being erased");
        findings.push(Finding::new(Vec::new(), "sync", message));
    }
    Ok(findings)
}

fn families(view: &Arc<View>) -> Result<Vec<Finding>> {
    let strays = exclusive_in_main(view)?;
    let mut findings = Vec::new();
    for family in &view.families()?.all {
        let (name, columns) = (&family.name, view.names_of(&family.fields));
        let count = match (&family.copies, family.is_exclusive()) {
            (_, true) => strays.iter().filter(|(_, fields)| fields.intersects(&family.fields)).count(),
            (None, false) => view.files()?.len(),
            (Some(copies), false) => {
                let copies = view.column_set(copies)?;
                view.files()?.iter().filter(|file| copies.files_of(&file.key).is_empty()).count()
            }
        };
        let message = |_| match family.is_exclusive() {
            true => format!(
                "{count} base files hold values of the exclusive family {name:?}, where other engines can read them"
            ),
            false => format!("the mirror family {name:?} has no copy of {count} base files"),
        };
        findings.extend((count > 0).then(|| Finding::new(columns, "sync", message)));
    }
    Ok(findings)
}
