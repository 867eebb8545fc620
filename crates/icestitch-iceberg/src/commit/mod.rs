//! Commits. Each is one catalog swap that moves `main`, the side branch or both, prepared afresh if it loses a race.

mod appended;
mod artifacts;
mod column_properties;
mod columns;
mod draft;
mod families;
mod following;
mod main_snapshot;
mod members;
mod merging;
mod mirrors;
mod name_mapping;
mod reliance;
mod retry;
mod side_manifests;
mod side_snapshot;
mod unanswered;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use artifacts::retain_artifacts;
use columns::KeepsSchemas;
pub use draft::Draft;
pub use families::require_families_of;
pub use following::{keep_later_publishes, record_publish};
use icestitch_derived::Commit;
use icestitch_metadata::{MAIN_BRANCH, PartitionSpec, Requirement, TableMetadata, Update};
use icestitch_scan::{Error, Result};
pub use main_snapshot::MainChange;
use mirrors::Mirrors;
use retry::Retries;
pub use side_manifests::{spared_bundles, update_copies};
pub(crate) use side_snapshot::branch_ref;
use unanswered::{Fate, Unanswered};

use crate::clean_up::{require_unswept, was_cleaned_up};
use crate::handle::Handle;
use crate::version::{BRANCH, View};

const NEEDS_BRANCH: &str = "Private columns, indexes and statistics need a second branch of the table, which some catalogs, such as Nessie and Databricks Unity, do not hold. There, icestitch can only read and write rows";
/// How often a commit is sent again after a reply was lost.
const MAX_LOST_REPLIES: usize = 3;

pub type MetadataChange = (Vec<Requirement>, Vec<Update>);

impl Handle {
    /// Commits what `prepare` puts into a draft of the newest version. It is called again for each attempt.
    pub fn commit(&self, operation: &str, mut prepare: impl FnMut(&mut Draft) -> Result<()>) -> Result<Commit> {
        let (mut mirrors, mut first) = (Mirrors::default(), None);
        let outcome = self.commit_with_retries(operation, |draft| {
            // An attempt may use files that an earlier one wrote.
            require_unswept(first.get_or_insert_with(|| Arc::clone(draft.view)), draft.view)?;
            prepare(draft)?;
            mirrors.keep_up(draft)
        });
        mirrors.finish(outcome)
    }

    fn commit_with_retries(
        &self,
        operation: &str,
        mut prepare: impl FnMut(&mut Draft) -> Result<()>,
    ) -> Result<Commit> {
        let mut unanswered = Vec::new();
        let mut retries = Retries::start();
        let error = loop {
            match self.attempt(operation, &mut prepare, &mut unanswered) {
                Ok(Some(commit)) => return Ok(commit),
                Ok(None) => {
                    if let Err(error) = retries.pause(&self.last_loaded().metadata) {
                        break error;
                    }
                }
                Err(error) => break error,
            }
        };
        Err(match unanswered.last() {
            None => error,
            Some(Unanswered { cause, .. }) => Error::CommitUnknown(format!(
                "the {operation} may or may not have been committed: {cause}. No file was deleted. Check `history` \
                 before running it again"
            )),
        })
    }

    /// Commits a change that makes no snapshot. `prepare` is asked again after a lost race or reply, and must return
    /// no updates if it finds its change made.
    pub fn change_metadata(&self, mut prepare: impl FnMut(&Arc<View>) -> Result<MetadataChange>) -> Result<()> {
        let (mut lost_replies, mut retries) = (0, Retries::start());
        loop {
            let view = self.writable_view()?;
            let (mut requirements, updates) = match prepare(&view) {
                Err(Error::Conflict(_)) if self.was_cleaned_up_since(&view)? => {
                    retries.pause(view.metadata())?;
                    continue;
                }
                change => change?,
            };
            if updates.is_empty() {
                return Ok(());
            }
            // No requirement can say that there is no new tag, so the window for one is kept short.
            if self.loaded()?.metadata_location == view.table().metadata_location {
                requirements.push(Requirement::AssertTableUuid { uuid: view.metadata().uuid().to_owned() });
                match self.swap(view.table(), &requirements, &updates) {
                    Err(Error::Conflict(_)) => {}
                    Err(Error::Catalog(_) | Error::Input(_)) if self.was_cleaned_up_since(&view)? => {}
                    Err(Error::CommitUnknown(_)) if lost_replies < MAX_LOST_REPLIES => lost_replies += 1,
                    outcome => return outcome,
                }
            }
            retries.pause(view.metadata())?;
        }
    }

    /// `None` asks for another attempt.
    fn attempt(
        &self,
        operation: &str,
        prepare: &mut impl FnMut(&mut Draft) -> Result<()>,
        unanswered: &mut Vec<Unanswered>,
    ) -> Result<Option<Commit>> {
        let view = self.writable_view()?;
        let table = view.metadata();
        if let Some(landed) = unanswered.iter().find(|sent| sent.fate(table) == Fate::Landed) {
            return Ok(Some(landed.commit));
        }
        unanswered.retain(|sent| sent.fate(table) != Fate::Failed);
        if unanswered.len() >= MAX_LOST_REPLIES || unanswered.iter().any(|sent| sent.fate(table) == Fate::Forgotten) {
            return Err(Error::CommitUnknown(String::new()));
        }

        let (mut draft, keeps_schemas) = (Draft::new(&view, operation), self.cache().of::<KeepsSchemas>());
        let starts_branch;
        let sealed = match prepare(&mut draft) {
            Ok(()) if draft.is_empty() => return Ok(Some(Commit::unchanged(view.version()))),
            Ok(()) if draft.writes_side() && side_spec(table).is_none() => {
                self.add_side_spec(&view)?;
                let has_spec = side_spec(&self.last_loaded().metadata).is_some();
                return if has_spec { self.attempt(operation, prepare, unanswered) } else { Ok(None) };
            }
            prepared => {
                starts_branch = draft.writes_side() && view.side().is_none();
                prepared.and_then(|()| draft.seal(keeps_schemas.0.load(Ordering::Relaxed)))
            }
        };
        let sealed = match sealed {
            Err(Error::Conflict(_)) if self.was_cleaned_up_since(&view)? => return Ok(None),
            sealed => sealed?,
        };
        if self.observer().cancelled() {
            return Err(Error::Cancelled);
        }
        match sealed.staging.commit(|| self.swap(view.table(), &sealed.requirements, &sealed.updates)) {
            Ok(()) if starts_branch => self.check_new_branch().map(|()| Some(sealed.commit)),
            Ok(()) => Ok(Some(sealed.commit)),
            Err(Error::Conflict(_)) => Ok(None),
            Err(Error::CommitUnknown(cause)) => {
                unanswered.push(Unanswered::new(table, sealed.snapshot_ids, sealed.commit, cause));
                Ok(None)
            }
            Err(Error::Catalog(cause))
                if cause.contains("remove-schemas") && !keeps_schemas.0.swap(true, Ordering::Relaxed) =>
            {
                Ok(None)
            }
            // A commit to a third branch takes our sequence number, which some servers report as a bad request.
            Err(Error::Catalog(_)) if self.loaded()?.metadata.last_sequence_number() > table.last_sequence_number() => {
                Ok(None)
            }
            // So is a snapshot that the commit relies on, and that has just expired.
            Err(Error::Catalog(_) | Error::Input(_)) if self.was_cleaned_up_since(&view)? => Ok(None),
            Err(Error::Catalog(cause)) if starts_branch => Err(Error::Catalog(format!("{cause}. {NEEDS_BRANCH}"))),
            Err(error) => Err(error),
        }
    }

    /// Says at once what a catalog does with the side branch that it has just been given.
    fn check_new_branch(&self) -> Result<()> {
        let table = self.last_loaded().metadata;
        if table.head(BRANCH).is_none() {
            return Err(Error::Catalog(format!(
                "the catalog accepted the commit, and left its branch out. {NEEDS_BRANCH}"
            )));
        }
        // That is how AWS names the bucket of each table.
        if table.location().split('/').nth(2).is_some_and(|bucket| bucket.ends_with("--table-s3")) {
            self.warn_once("S3 Tables stops expiring the snapshots of a table that has a branch, as this one now does; run `maintain` regularly");
        }
        Ok(())
    }

    /// Whether an attempt on `view` may have failed only because its files were deleted under it.
    fn was_cleaned_up_since(&self, view: &View) -> Result<bool> {
        Ok(was_cleaned_up(view.metadata(), &self.loaded()?.metadata))
    }

    /// A REST server chooses the id of a new spec, so it is added on its own and read back.
    fn add_side_spec(&self, view: &Arc<View>) -> Result<()> {
        let same_table = Requirement::AssertTableUuid { uuid: view.metadata().uuid().to_owned() };
        let id = view.metadata().specs().iter().map(|spec| spec.id + 1).max().unwrap_or(0);
        let spec = PartitionSpec { id, ..PartitionSpec::unpartitioned() };
        match self.swap(view.table(), &[same_table], &[Update::AddSpec { spec }]) {
            Err(Error::Conflict(_) | Error::CommitUnknown(_)) => Ok(()),
            outcome => outcome,
        }
    }
}

/// The spec of side manifests. Other engines remove it while it is unused, so it is looked up for each attempt.
fn side_spec(table: &TableMetadata) -> Option<&PartitionSpec> {
    table.specs().iter().filter(|spec| spec.fields.is_empty()).min_by_key(|spec| spec.id)
}

fn heads(table: &TableMetadata) -> [Option<i64>; 2] {
    [MAIN_BRANCH, BRANCH].map(|name| table.refs().get(name).map(|head| head.snapshot_id))
}
