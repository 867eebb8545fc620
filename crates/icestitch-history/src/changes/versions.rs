//! Reads two versions in the columns of the later one.

use std::sync::Arc;

use arrow::array::ArrayRef;
use foldhash::HashMap;
use icestitch_iceberg::{At, Layout, MainFile, View, summary, with_one_nan};
use icestitch_input::conform;
use icestitch_metadata::{Field, default_array};
use icestitch_scan::{
    Column, Columns, Compute, Error, Ids, Reporter, Result, Rows, Source, SourceMap, hash_rows, reserved, shifted,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChangeKind {
    Delete,
    Update,
    Insert,
}

impl ChangeKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Update => "update",
            Self::Insert => "insert",
        }
    }
}

/// Some rows of a base file. It is one of the earlier version if they were deleted.
pub(super) struct ChangedRows {
    pub(super) kind: ChangeKind,
    pub(super) file: Arc<MainFile>,
    pub(super) rows: Rows,
}

impl ChangedRows {
    pub(super) fn unless_empty(kind: ChangeKind, file: &Arc<MainFile>, rows: Rows) -> Option<Self> {
        (!rows.is_empty()).then(|| Self { kind, file: Arc::clone(file), rows })
    }
}

pub(super) struct Versions {
    pub(super) before: Reading,
    pub(super) after: Reading,
    /// The columns in which a difference is a change.
    pub(super) compared: Vec<Column>,
}

pub(super) struct Reading {
    layout: Layout,
    /// By its id in the later version, each column that this version has, with the later type.
    own: HashMap<i32, Column>,
}

impl Reading {
    pub(super) fn new(reporter: &Reporter, view: &Arc<View>, later: &View, columns: &[Column]) -> Result<Self> {
        view.publicity().require_whole()?;
        let (mut own, mut renumberings) = (HashMap::default(), None);
        let between = view.version() + 1..=later.version();
        let kept = later.metadata().snapshots().filter(|snapshot| between.contains(&snapshot.sequence_number)).count();
        let has_gaps = kept < between.count();
        for column in columns {
            let mut id = view.schema().field_by_id(column.id()).map(|field| field.id);
            if id.is_none() && column.id() < reserved::FIRST {
                if renumberings.is_none() {
                    renumberings = Some(ids_of_one_column(later)?);
                }
                let same = renumberings.iter().flatten().find(|ids| ids.contains(column.id()));
                id = same.into_iter().flat_map(Ids::iter).find(|id| view.schema().field_by_id(*id).is_some());
                // The commit that gave it another id may have expired, and then only its name is left to go by.
                let namesake = view.schema().field_by_name(column.name()).filter(|field| {
                    let is_alike = shifted(field, column.id() - field.id).field_type == column.field().field_type;
                    is_alike && later.schema().field_by_id(field.id).is_none() && (has_gaps || field.id > column.id())
                });
                id = id.or(namesake.map(|field| field.id));
            }
            if let Some(id) = id.or((column.id() >= reserved::FIRST).then_some(column.id())) {
                own.insert(
                    column.id(),
                    Column::new(Field { required: false, ..shifted(column.field(), id - column.id()) })?,
                );
            }
        }
        let layout = Layout::new(view, &own.values().map(Column::id).collect())?;
        layout.start_read(reporter).map(|()| Self { layout, own })
    }

    pub(super) fn view(&self) -> &Arc<View> {
        self.layout.view()
    }

    /// The sources of `columns` as they are stored, and `None` for one that the version lacks.
    pub(super) fn stored_sources(&self, file: &MainFile, columns: &[Column]) -> Vec<Option<Source>> {
        let sources = self.layout.of_file(file);
        columns.iter().map(|column| self.own.get(&column.id()).map(|own| sources.shown(own))).collect()
    }

    /// The sources of `columns`, which give their later types.
    pub(super) fn sources(&self, file: &MainFile, columns: &[Column]) -> Result<Vec<Source>> {
        let typed = |(source, column): (Option<Source>, &Column)| {
            let later = Column::new(Field { required: false, ..column.field().clone() })?;
            Ok(match source {
                Some(stored @ (Source::Base(_) | Source::Updated(..)))
                    if self.own[&column.id()].id() == column.id() =>
                {
                    stored
                }
                source => Source::Computed(source.into_iter().collect(), Arc::new(AsLater(later))),
            })
        };
        self.stored_sources(file, columns).into_iter().zip(columns).map(typed).collect()
    }
}

/// For each column that got another id when it was published again, all the ids that it has had.
fn ids_of_one_column(later: &View) -> Result<Vec<Ids>> {
    let mut all: Vec<Ids> = Vec::new();
    let mut note = |view: &View| {
        for private in &view.publicity().stored.columns {
            let ids = private.former_ids.union(&Ids::from_iter([private.field.id]));
            let known: Vec<Ids> = all.extract_if(.., |known| known.intersects(&ids)).collect();
            all.push(known.iter().fold(ids, |ids, known| ids.union(known)));
        }
    };
    note(later);
    for snapshot in later.metadata().snapshots() {
        if snapshot.summary.get(summary::OPERATION).is_some_and(|operation| operation == "renumber") {
            match View::at(later.table().clone(), later.dialect, &At::Version(snapshot.sequence_number)) {
                Err(Error::Input(_)) => {}
                view => note(&view?),
            }
        }
    }
    Ok(all)
}

/// Gives values the type that a column has later. Without any, it gives what the column's older rows read.
struct AsLater(Column);

impl Compute for AsLater {
    fn compute(&self, inputs: &[ArrayRef], rows: &Rows) -> Result<ArrayRef> {
        Ok(match inputs.first() {
            Some(values) => conform(values, self.0.arrow())?,
            None => default_array(self.0.field(), rows.count() as usize)?,
        })
    }
}

/// One digest for each row. Other engines do not keep the bits of a NaN when they rewrite a file.
pub(super) fn content_digests(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    hash_rows(&columns.iter().map(with_one_nan).collect::<Result<Vec<_>, _>>()?)
}
