//! One snapshot of the side branch, with its root.

use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;
use icestitch_metadata::{ManifestContent, ManifestFile, MetricsFilter, Snapshot, TableMetadata};
use icestitch_scan::{
    BundleId, Error, Ids, InFile, Listing, Result, Root, file_name, inside, once, recorded_name, unless_damaged,
};
use icestitch_storage::normalize;

use super::copies::readable_path;
use super::{BRANCH, BRANCH_PROPERTY, Loss, summary};
use crate::locations::Locations;
use crate::version::{View, read_entries, read_list};

/// The key in the header of the root's manifest that holds the root's file once more, in base64.
pub(crate) const ROOT_NOTE: &str = "icestitch.root";

/// The versions that a side snapshot's summary repeats from its root.
#[derive(Clone, Copy)]
pub struct SideVersions {
    pub(crate) first: i64,
    pub previous: Option<i64>,
}

impl SideVersions {
    /// `None` unless `snapshot` is a side snapshot.
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let number = |key| snapshot.summary.get(key)?.parse().ok();
        Some(Self { first: number(summary::FIRST_VERSION)?, previous: number(summary::PREVIOUS_VERSION) })
    }
}

pub struct Side {
    pub snapshot: Snapshot,
    root: OnceLock<Root>,
    manifests: OnceLock<Vec<ManifestFile>>,
    pub(crate) loss: OnceLock<Loss>,
}

impl Side {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), root: OnceLock::new(), manifests: OnceLock::new(), loss: OnceLock::new() }
    }

    /// The head of the branch, unless the table has none. A branch that another engine dropped or moved is an error.
    pub(crate) fn head(table: &TableMetadata) -> Result<Option<&Snapshot>> {
        let head = table.head(BRANCH);
        if table.property(BRANCH_PROPERTY).is_none() && head.is_none_or(|head| SideVersions::of(head).is_none()) {
            return Ok(None);
        }
        let newest = Self::newest(table);
        if head.is_some() && head.map(|head| head.id) == newest.map(|newest| newest.id) {
            return Ok(head);
        }
        let fault = if head.is_some() { "was replaced" } else { "is missing" };
        let way_out = match newest {
            Some(newest) => format!("Run `sync` to put it back at version {}", newest.sequence_number),
            None => format!(
                "Its snapshots have expired too. Register an older metadata file to get the columns back, or remove \
                 the table property {BRANCH_PROPERTY} to go on with the published values"
            ),
        };
        Err(Error::NeedsSync(format!(
            "the branch {BRANCH}, which holds the table's updated columns, {fault}. {way_out}"
        )))
    }

    pub(crate) fn newest(table: &TableMetadata) -> Option<&Snapshot> {
        table
            .snapshots()
            .filter(|snapshot| SideVersions::of(snapshot).is_some())
            .max_by_key(|side| side.sequence_number)
    }

    /// The root, from its file or else from the copy in its manifest.
    pub(crate) fn root(&self, view: &View) -> Result<&Root> {
        once(&self.root, || match self.root_from_file(view) {
            Err(damage @ Error::Corrupt { .. }) => {
                unless_damaged(self.root_from_manifest(view))?.flatten().ok_or(damage)
            }
            root => root,
        })
    }

    /// Its private fields, which can be told without the root.
    pub fn private_fields(&self) -> Ids {
        self.snapshot.summary.get(summary::PRIVATE_FIELDS).and_then(|ids| ids.parse().ok()).unwrap_or_default()
    }

    /// Whether the root has been read.
    pub(crate) fn has_root(&self) -> bool {
        self.root.get().is_some()
    }

    /// The delete manifest that has no entry of any kind.
    pub(crate) fn empty_manifest(&self, view: &View) -> Result<Option<&ManifestFile>> {
        let is_empty = |file: &&ManifestFile| !file.may_have_live_files() && file.deleted_files == Some(0);
        Ok(self.manifests(view)?.iter().filter(is_empty).find(|file| file.content == ManifestContent::Deletes))
    }

    /// Fails unless the root's file, its manifest and the empty one are all sound.
    pub fn check_root_files(&self, view: &View) -> Result<()> {
        self.empty_manifest(view)?.map(|file| read_entries(view, file, MetricsFilter::None)).transpose()?;
        self.root_from_file(view).and(self.root_from_manifest(view)).map(drop)
    }

    fn root_from_file(&self, view: &View) -> Result<Root> {
        let recorded = self.snapshot.summary.get(summary::ROOT).map_or("", String::as_str);
        let path = match is_in_place(view, recorded) {
            true => recorded.to_owned(),
            false => listed_path(&listed_paths(view, self.root_manifest(view)?)?, recorded)?,
        };
        let path = readable_path(view.metadata(), path);
        Root::parse(&view.storage().read(&path)?, &path, self.snapshot.id)
    }

    /// `None` for a snapshot of the first release, which kept no copy.
    fn root_from_manifest(&self, view: &View) -> Result<Option<Root>> {
        let path = &self.root_manifest(view)?.path;
        let manifest = view.storage().read(path)?;
        let Some(note) = ManifestFile::note_in(&manifest, ROOT_NOTE).in_file(path)? else { return Ok(None) };
        Root::parse(&BASE64_STANDARD.decode(note).map_err(|error| Error::corrupt(path, error))?, path, self.snapshot.id)
            .map(Some)
    }

    fn root_manifest(&self, view: &View) -> Result<&ManifestFile> {
        self.manifests(view)?.last().ok_or_else(|| Error::corrupt("the side snapshot", "it lists no root"))
    }

    pub(crate) fn manifests(&self, view: &View) -> Result<&[ManifestFile]> {
        once(&self.manifests, || read_list(view, &self.snapshot)).map(Vec::as_slice)
    }

    /// The side manifest with this file name.
    pub fn manifest(&self, view: &View, name: &str) -> Result<&ManifestFile> {
        let found = self.manifests(view)?.iter().rfind(|manifest| file_name(&manifest.path) == name);
        found.ok_or_else(|| Error::corrupt("the side snapshot", format!("it does not list the manifest {name}")))
    }
}

/// Tells side manifests from those of `main` without a root. Only the root counts as a row.
pub(crate) fn may_be_side_manifest(manifest: &ManifestFile) -> bool {
    let rows = manifest.added_rows.unwrap_or(0) + manifest.existing_rows.unwrap_or(0);
    manifest.content == ManifestContent::Data && rows <= 1
}

/// Finds the files of one bundle, wherever the table has moved since their paths were recorded.
pub(crate) struct BundlePaths<'a> {
    view: &'a View,
    bundle: &'a BundleId,
    listed: OnceLock<Option<HashMap<String, String>>>,
}

/// The files of a bundle, as its manifest lists them.
pub fn bundle_files(view: &View, bundle: &BundleId) -> Result<Vec<SideFile>> {
    let (manifest, listing) = listing(view, bundle)?;
    let entries = read_entries(view, manifest, MetricsFilter::None)?.into_iter().skip(listing.first);
    Ok(entries
        .take(listing.count)
        .map(|entry| SideFile { path: entry.file.path, size: entry.file.file_size })
        .collect())
}

fn listing<'a>(view: &'a View, bundle: &BundleId) -> Result<(&'a ManifestFile, &'a Listing)> {
    match (view.side(), view.root()?.bundles.get(bundle)) {
        (Some(side), Some(listing)) => Ok((side.manifest(view, &listing.manifest)?, listing)),
        _ => Err(Error::corrupt("the root", "it names a bundle that it does not list")),
    }
}

pub(crate) fn bundle_paths<'a>(view: &'a View, bundle: &'a BundleId) -> BundlePaths<'a> {
    BundlePaths { view, bundle, listed: OnceLock::new() }
}

impl BundlePaths<'_> {
    pub(crate) fn resolve(&self, recorded: &str) -> Result<String> {
        let listed = || once(&self.listed, || unless_damaged(self.listed_paths()));
        let path = match is_in_place(self.view, recorded) {
            true => recorded.to_owned(),
            // Without its manifest, a file can still be where it was written.
            false => {
                listed()?.as_ref().map_or_else(|| Ok(recorded.to_owned()), |paths| listed_path(paths, recorded))?
            }
        };
        Ok(readable_path(self.view.metadata(), path))
    }

    fn listed_paths(&self) -> Result<HashMap<String, String>> {
        listed_paths(self.view, listing(self.view, self.bundle)?.0)
    }
}

/// Tools that move a table rewrite its manifests and not our blobs. A path in the table's folders needs no look-up.
fn is_in_place(view: &View, recorded: &str) -> bool {
    let is_inside = |folder: &str| inside(&normalize(recorded), &normalize(folder)).is_some();
    is_inside(view.metadata().location()) || is_inside(Locations::of(view.metadata()).data_folder())
}

fn listed_paths(view: &View, manifest: &ManifestFile) -> Result<HashMap<String, String>> {
    let paths = read_entries(view, manifest, MetricsFilter::None)?.into_iter().map(|entry| entry.file.path);
    // A file that did not move is found by its whole path, even if a caller gave two files one name.
    Ok(paths.flat_map(|path| [(recorded_name(&path).to_owned(), path.clone()), (path.clone(), path)]).collect())
}

fn listed_path(listed: &HashMap<String, String>, recorded: &str) -> Result<String> {
    let found = listed.get(recorded).or_else(|| listed.get(recorded_name(recorded)));
    found.cloned().ok_or_else(|| Error::corrupt(recorded, "no manifest of the side snapshot lists it"))
}

/// One of our files, as a side manifest lists it.
#[derive(Clone, Debug)]
pub struct SideFile {
    pub path: String,
    pub size: u64,
}
