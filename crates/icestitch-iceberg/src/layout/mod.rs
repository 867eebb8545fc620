//! Picks one source for each base file and field.

mod address;
mod derivation;
mod digest;
mod influence;
mod nearby;
mod selector;
mod shown;
mod whole;

use std::cell::RefCell;
use std::sync::Arc;

use address::Address;
pub use derivation::{Derivation, Method, recipe_problems};
pub use digest::words;
use foldhash::HashMap;
use icestitch_scan::{
    BaseFile, BundleId, Column, ColumnFile, ColumnSet, Columns, Ids, Observer, ReadContext, Reporter, Result, SetEntry,
    Source, SourceMap, reserved,
};
pub use selector::Selector;
pub(crate) use selector::files_by_partition;
pub use shown::{Derived, recipe_failed};
pub use whole::Whole;

use crate::follow::{Moves, Origins, moves_for_read};
use crate::version::{MainFile, Recipes, View, must_do_without_root};

/// A column set, and what has happened to its rows since it was reconciled.
#[derive(Clone)]
pub(crate) struct HeldSet {
    pub(crate) set: Arc<ColumnSet>,
    pub(crate) moves: Option<Arc<Moves>>,
}

pub struct Layout {
    view: Arc<View>,
    by_field: HashMap<i32, HeldSet>,
    bundles: Vec<BundleId>,
    /// Each after those that it is computed from.
    derived: Vec<Arc<Derived>>,
    derived_by_field: HashMap<i32, usize>,
}

impl Layout {
    /// Loads the sets that hold `fields`, and the recipes and inputs of those that are derived. They may be members.
    ///
    /// It fails if another engine left the values of one in doubt.
    pub fn new(view: &Arc<View>, fields: &Ids) -> Result<Self> {
        match must_do_without_root(view, fields)? {
            true => Ok(Self::of_main(view)),
            false => Self::with_recipes(view, &Recipes::of(view)?, fields),
        }
    }

    /// As [`Self::new`], for a caller who has the view's recipes.
    pub fn with_recipes(view: &Arc<View>, recipes: &Recipes, fields: &Ids) -> Result<Self> {
        let fields = &view.top_levels(fields);
        Self::stored(view, &recipes.with_inputs(fields)?)?.deriving(recipes, fields)
    }

    /// The layout of what is stored for `fields`, but for the `computed` ones among them, which follow their recipes.
    pub fn stored_with(view: &Arc<View>, fields: &Ids, computed: &Ids) -> Result<Self> {
        let recipes = Recipes::of(view)?;
        Self::stored(view, &recipes.with_inputs(computed)?.union(fields))?.deriving(&recipes, computed)
    }

    fn deriving(self, recipes: &Recipes, fields: &Ids) -> Result<Self> {
        let mut layout = self;
        for (id, recipe) in recipes.needed_for(fields)? {
            let derived = Derived::bind(&layout, id, recipe)?;
            if derived.spans_rows() {
                // The values in one file change with the others, so no two layouts may pass for the same.
                layout.bundles.push(BundleId::random());
            }
            layout.derived_by_field.insert(id, layout.derived.len());
            let derived = Arc::new(derived);
            layout.derived.push(Arc::clone(&derived));
            if let Method::Whole(whole) = &derived.derivation.method {
                whole.expect_reads_of(|file| !layout.of_file(file).is_proven(&derived.column));
            }
        }
        Ok(layout)
    }

    /// The layout of what is stored for `fields`, whatever their recipes say.
    pub fn stored(view: &Arc<View>, fields: &Ids) -> Result<Self> {
        let entries: Vec<&SetEntry> = view.root()?.sets_with(fields).collect();
        let sets = view.readers().widest().map(&entries, |entry| view.column_set(entry))?;
        let mut layout = Self::of_main(view);
        for (entry, set) in entries.into_iter().zip(sets) {
            let wanted = entry.fields.intersection(fields);
            let moves = moves_for_read(view, entry, &set, &wanted)?;
            layout.hold(&wanted, &HeldSet { set, moves });
            layout.bundles.push(entry.bundle.clone());
        }
        Ok(layout)
    }

    /// The layout that other engines see.
    pub(crate) fn of_main(view: &Arc<View>) -> Self {
        let (by_field, bundles, derived, derived_by_field) = Default::default();
        Self { view: Arc::clone(view), by_field, bundles, derived, derived_by_field }
    }

    pub fn view(&self) -> &Arc<View> {
        &self.view
    }

    pub fn derived(&self, field_id: i32) -> Option<&Arc<Derived>> {
        self.derived_by_field.get(&field_id).map(|position| &self.derived[*position])
    }

    /// The derived columns up to this one, each after those that it is computed from. None if the field is not derived.
    pub(crate) fn derived_up_to(&self, field_id: i32) -> &[Arc<Derived>] {
        self.derived_by_field.get(&field_id).map_or(&[], |position| &self.derived[..=*position])
    }

    pub(crate) fn hold(&mut self, fields: &Ids, held: &HeldSet) {
        self.by_field.extend(fields.iter().map(|field| (field, held.clone())));
    }

    /// The sets that were loaded. Two versions with the same ones have the same values in the files that they share.
    pub fn bundles(&self) -> &[BundleId] {
        &self.bundles
    }

    /// The fields whose values are found by following rows that another engine moved.
    pub fn followed_fields(&self) -> Ids {
        self.by_field.iter().filter(|(_, held)| held.moves.is_some()).map(|(field, _)| *field).collect()
    }

    /// The file that stores the field. What a read shows for a derived one may differ.
    pub fn column_file(&self, file: &BaseFile, field_id: i32) -> Option<&Arc<ColumnFile>> {
        self.by_field.get(&field_id)?.set.find(&file.key, field_id)
    }

    pub fn of_file<'a>(&'a self, file: &'a BaseFile) -> FileSources<'a> {
        FileSources { layout: self, file, origins: Origins::new(&self.view), computed: RefCell::default() }
    }

    /// Has `observer` warned of stale rows that are read as NULL, and computes stale recipes that span all rows.
    pub fn start_recipes(&self, observer: &Arc<dyn Observer>) -> Result<()> {
        self.derived.iter().for_each(|derived| derived.warn_to(observer));
        self.compute_all_windows()
    }

    fn compute_all_windows(&self) -> Result<()> {
        if self.derived.iter().any(|derived| derived.spans_rows()) {
            self.compute_windows(self.view.files()?)
        } else {
            Ok(())
        }
    }

    /// Computes the stale recipes that span rows, if one of `files` needs it. Each thread would otherwise do so itself.
    pub(crate) fn compute_windows(&self, files: &[Arc<MainFile>]) -> Result<()> {
        let wholes = self.derived.iter().filter_map(|derived| match &derived.derivation.method {
            Method::Whole(whole) => Some(whole),
            _ => None,
        });
        if wholes.clone().any(|whole| files.iter().any(|file| whole.is_stale_in(file))) {
            wholes.into_iter().try_for_each(|whole| whole.compute_stale())?;
        }
        Ok(())
    }

    /// Has the user warned of what makes a read slow or incomplete.
    pub(crate) fn warn_to(&self, reporter: &Reporter) {
        if !self.followed_fields().is_empty() {
            reporter.warn_once(
                "another engine has moved rows away from their updated columns. They were followed, so the values \
             are right; run `sync` to store the result and make reads fast again",
            );
        }
        self.derived.iter().for_each(|derived| derived.warn_to(reporter.observer()));
    }
}

/// The sources of one base file.
pub struct FileSources<'a> {
    layout: &'a Layout,
    file: &'a BaseFile,
    origins: Arc<Origins>,
    /// For the layout's first derived columns, how each is computed, or `None` if its stored values are proven.
    pub(crate) computed: RefCell<Vec<Option<Source>>>,
}

impl FileSources<'_> {
    pub(crate) fn layout(&self) -> &Layout {
        self.layout
    }

    pub(crate) fn file(&self) -> &BaseFile {
        self.file
    }

    /// Where the column's stored values are. Those of a derived column may be stale.
    pub fn stored(&self, column: &Column) -> Source {
        if column.is_member() {
            return self.stored(column.top_level()).narrowed_to(column);
        }
        if column.id() == reserved::ADDRESS {
            return Source::Computed(
                Vec::new(),
                Arc::new(Address(Arc::clone(&self.layout.view), self.file.key.clone())),
            );
        }
        let Some(held) = self.layout.by_field.get(&column.id()) else { return Source::of_main(self.file, column) };
        let followed = held.moves.as_ref().and_then(|moves| moves.source(&held.set, self.file, column, &self.origins));
        followed.unwrap_or_else(|| match held.set.find(&self.file.key, column.id()) {
            Some(stored) => Source::Updated(column.clone(), Arc::clone(stored)),
            None => Source::Base(column.clone()),
        })
    }
}

impl SourceMap for Layout {
    fn sources(&self, file: &BaseFile, columns: &[Column]) -> Vec<Source> {
        let sources = self.of_file(file);
        columns.iter().map(|column| sources.shown(column)).collect()
    }

    fn overrides(&self, field_id: i32) -> bool {
        let field_id = self.view.top_level(field_id);
        self.by_field.contains_key(&field_id)
            || self.derived_by_field.contains_key(&field_id)
            || self.view.publicity().private.contains(field_id)
    }

    fn start_read(&self, reporter: &Reporter) -> Result<()> {
        self.warn_to(reporter);
        self.compute_all_windows()
    }
}
