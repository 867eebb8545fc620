//! Which columns of a version other engines can name, and whether any other engine uses the table.

use std::sync::Arc;

use foldhash::HashMap;
use icestitch_derived::TableView;
use icestitch_metadata::{Content, Field, MAIN_BRANCH, NameMapping, Schema, Snapshot, TableMetadata};
use icestitch_scan::{Columns, Error, Ids, PrivateColumn, PrivateColumns, Result, is_own_file, name_clash, once};

use super::{NEVER_MS, View, foreign_version, summary};

/// The table property which says that other engines use the table, so that no column may leave `main` unasked.
pub const SHARED: &str = "icestitch.shared";

/// The columns of a version, in their two states.
pub struct Publicity {
    /// All of them. Where two have one name, each has its state after it.
    pub(crate) schema: Arc<Schema>,
    /// Those of `main`, as Iceberg's metadata has them.
    pub published: Arc<Schema>,
    pub stored: PrivateColumns,
    pub private: Ids,
    /// The private fields under whose ids base files may hold values.
    pub once_published: Ids,
    /// The true name of each field that shares it with another.
    clashes: HashMap<i32, String>,
    /// The root and its fault, if it is lost with the private columns.
    lost: Option<(String, String)>,
}

impl Publicity {
    pub(crate) fn new(published: Arc<Schema>, stored: PrivateColumns) -> Self {
        let (mut clashes, mut schema) = (HashMap::default(), Arc::clone(&published));
        let private: Ids = stored.columns.iter().map(|column| column.field.id).collect();
        let once_published =
            stored.columns.iter().filter(|column| column.was_published).map(|column| column.field.id).collect();
        for PrivateColumn { field, .. } in &stored.columns {
            let theirs = published.field_by_name(&field.name);
            clashes
                .extend(theirs.into_iter().flat_map(|theirs| [theirs.id, field.id]).map(|id| (id, field.name.clone())));
        }
        if !private.is_empty() {
            let mut fields = stored.among(&published);
            for field in fields.iter_mut().filter(|field| clashes.contains_key(&field.id)) {
                field.name = with_state(&field.name, private.contains(field.id));
            }
            schema = Arc::new(published.with_fields(fields));
        }
        Self { schema, published, stored, private, once_published, clashes, lost: None }
    }

    /// The columns of `view`, which so far has the published ones. A version with no others needs no root for this.
    pub(crate) fn load(view: &View) -> Result<Option<Self>> {
        if view.side().is_none_or(|side| !side.snapshot.summary.contains_key(summary::PRIVATE_FIELDS)) {
            return Ok(None);
        }
        let published = Arc::clone(view.schema());
        Ok(Some(match view.root().and_then(|root| PrivateColumns::of(root, &published)) {
            Err(Error::Corrupt { file, cause }) => {
                Self { lost: Some((file, cause)), ..Self::new(published, PrivateColumns::default()) }
            }
            stored => Self::new(published, stored?),
        }))
    }

    /// The field under the name that is stored for it.
    pub(crate) fn plainly_named(&self, field: &Field) -> Field {
        let is_shown = |name: &&String| with_state(name, self.private.contains(field.id)) == field.name;
        Field { name: self.clashes.get(&field.id).filter(is_shown).unwrap_or(&field.name).clone(), ..field.clone() }
    }

    /// The private field that shares this name with a published one.
    pub fn clashing(&self, name: &str) -> Option<i32> {
        let found = self
            .clashes
            .iter()
            .find(|(id, own)| self.private.contains(**id) && own.to_lowercase() == name.to_lowercase());
        found.map(|(id, _)| *id)
    }

    /// Fails if another engine has given the name of one of `fields` to a column of its own.
    pub fn require_own_names(&self, fields: &Ids) -> Result<()> {
        let is_new = |field: &&Field| self.private.contains(field.id) && fields.contains(field.id);
        // Engines that ignore case cannot read a table with both `y` and `Y`.
        let taken: foldhash::HashSet<String> =
            self.published.fields().iter().map(|field| field.name.to_lowercase()).collect();
        let mut names = self.stored.columns.iter().map(|column| &column.field).filter(is_new).map(|field| &field.name);
        names.find(|name| taken.contains(&name.to_lowercase())).map_or(Ok(()), |name| Err(name_clash(name)))
    }

    /// Fails if two columns have one name.
    pub fn require_no_clash(&self) -> Result<()> {
        self.clashes.values().min().map_or(Ok(()), |name| Err(name_clash(name)))
    }

    /// Fails if the table has columns that cannot be told.
    pub fn require_whole(&self) -> Result<()> {
        self.lost.as_ref().map_or(Ok(()), |(file, cause)| {
            let effect = "Without it, the private columns cannot be read. The published ones still can, by name";
            Err(Error::corrupt(file, format!("{cause}. {effect}")))
        })
    }
}

fn with_state(name: &str, is_private: bool) -> String {
    format!("{name} ({})", if is_private { "private" } else { "published" })
}

impl View {
    /// Whether another engine has made the table or written to it, or `publish` has run. In doubt it is so.
    pub fn is_shared(&self) -> Result<bool> {
        let table = self.metadata();
        let is_evidence = |snapshot: &Snapshot| match snapshot.summary.get(summary::OPERATION).map(String::as_str) {
            None | Some("publish" | "detach") => true,
            Some(operation) => snapshot.sequence_number == 1 && operation != "create",
        };
        once(&self.shared, || {
            let newest = table.snapshots().max_by_key(|snapshot| snapshot.sequence_number);
            let head = self.main_id().and_then(|id| table.snapshot(id));
            // Many changes by other engines leave no snapshot. Only their tags and branches have an age that is not ours.
            Ok(is_marked_shared(table)
                || newest.is_none_or(|newest| newest.schema_id != Some(table.current_schema_id()))
                || table.snapshots().any(is_evidence)
                || table.specs().iter().any(|spec| spec.id < table.default_spec().id)
                || table.default_sort_order_id() != 0
                || table
                    .refs()
                    .iter()
                    .any(|(name, other)| name != MAIN_BRANCH && other.max_ref_age_ms != Some(NEVER_MS))
                || table.statistics().iter().any(|file| !is_own_file(&file.statistics_path))
                || head.is_none_or(|head| foreign_version(table, head.id, head.sequence_number) > 0)
                || self.side().is_some() && self.loss()?.is_none() && self.root()?.main != self.main_id())
        })
        .copied()
    }

    /// The top-level fields in the schema of `main` whose current values are not all there. Only an old release left any.
    pub fn stale_fields(&self) -> Result<Ids> {
        let held = self.root()?.updated_fields().union(&self.exclusive_fields()?);
        Ok(held.iter().filter(|id| self.publicity().published.field_by_id(*id).is_some()).collect())
    }

    /// Why a published column cannot become private, if it cannot.
    pub fn reason_to_stay(&self, field: &Field) -> Result<Option<&'static str>> {
        let compared = once(&self.compared, || {
            let deletes = self.files()?.iter().flat_map(|file| &file.deletes).map(|delete| delete.data());
            let deletes = deletes.filter(|delete| delete.content == Content::EqualityDeletes);
            Ok(deletes.flat_map(|delete| &delete.equality_ids).map(|id| self.top_level(*id)).collect())
        })?;
        let is_mapped = self.metadata().property(NameMapping::PROPERTY).is_some();
        Ok((self.layout_role(field))
            .or(compared
                .contains(field.id)
                .then_some("equality deletes compare it, until another engine compacts the table"))
            .or(is_mapped.then_some(
                "the table has a name mapping, by which a new column of its name would show its old values",
            )))
    }
}

pub fn is_marked_shared(table: &TableMetadata) -> bool {
    table.property(SHARED).is_some_and(|shared| !shared.trim().eq_ignore_ascii_case("false"))
}
