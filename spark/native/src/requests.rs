//! What Java can ask for. Each request is one or two calls of the core.

use std::sync::Arc;

use chrono::DateTime;
use icestitch::metadata::{Field, Schema};
use icestitch::storage::Storage;
use icestitch::{
    At, Cluster, Commit, EditOutput, EditPlan, EditShape, EditTerms, Error, Functions, IndexKind, IndexOptions, Metric,
    Result, Table, TableName, TaskInputs, decode_task,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::handles;
use crate::host::{Caller, Catalog, Files};
use crate::java::JavaObject;
use crate::reader::{Read, Reader};
use crate::splits::Splitting;
use crate::writer::Writer;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Request {
    Open { name: String, at: Option<Earlier> },
    Describe {},
    Split(Read, Splitting),
    Read(Read),
    Plan { shape: EditShape, read: i64 },
    Write { task: String, number: usize },
    Finish {},
    Path { file: usize },
    Commit { outputs: Vec<String>, terms: EditTerms },
    Discard { outputs: Vec<String> },
    Change(Change),
    RunTask { task: String },
    CountOpen {},
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Earlier {
    Version(i64),
    Tag(String),
    Micros(i64),
}

/// DDL and procedures.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    AddColumns { schema: Box<Schema> },
    RenameColumn { from: String, to: String },
    DropColumns { columns: Vec<String> },
    Publish { columns: Option<Vec<String>> },
    Unpublish { columns: Vec<String> },
    Sync { r#match: Option<String> },
    CreateIndex { column: String, metric: Option<String>, kind: Option<String> },
    Refresh {},
    Restore { at: Earlier, discard_other_writes: Option<bool> },
    Tag { name: String, at: Option<Earlier> },
    DropTag { name: String },
    StartAfresh {},
    Optimize { sort_by: Option<Vec<String>> },
}

pub fn answer(handle: i64, request: &str, java: JavaObject) -> Result<Value> {
    let caller = Caller(java.clone());
    let table = || Ok::<_, Error>(handles::get::<Table>(handle)?.with_observer(Arc::new(caller.clone())));
    let decode = |outputs: &[String]| outputs.iter().map(|text| decode_task(text)).collect::<Result<Vec<EditOutput>>>();
    Ok(match decode_task(request)? {
        Request::Open { name, at } => json!(handles::add(open(name, at, java)?)),
        Request::Describe {} => {
            let table = table()?;
            json!({"schema": &*table.iceberg_schema()?, "stitched": table.stitched_columns()?})
        }
        Request::Split(read, splitting) => json!(splitting.split(&read.scan(&table()?)?)?),
        Request::Read(read) => json!(handles::add(Mutex::new(Reader::open(&table()?, read)?))),
        Request::Plan { shape, read } => {
            let plan = table()?.plan_edit(shape, &*handles::get::<Table>(read)?)?;
            json!({"task": text(plan.task())?, "location": plan.task().metadata_location(), "plan": handles::add(plan)})
        }
        Request::Write { task, number } => {
            json!(handles::add(Mutex::new(Writer::start(table()?, decode_task(&task)?, number)?)))
        }
        Request::Path { file } => json!(handles::get::<Mutex<Reader>>(handle)?.lock().path_of(file)?),
        Request::Finish {} => json!(text(&handles::get::<Mutex<Writer>>(handle)?.lock().finish()?)?),
        Request::Commit { outputs, terms } => {
            report(handles::get::<EditPlan>(handle)?.commit(decode(&outputs)?, terms)?)
        }
        Request::Discard { outputs } => json!(handles::get::<EditPlan>(handle)?.discard(&decode(&outputs)?)),
        Request::Change(change) => report(change.apply(&table()?, &caller)?),
        Request::RunTask { task } => json!(table()?.run_tasks(&[task], &TaskInputs::default())?.concat()),
        Request::CountOpen {} => json!(handles::count::<Mutex<Reader>>() + handles::count::<Mutex<Writer>>()),
    })
}

/// Tasks and outputs are opaque to Java, whose JSON would round their numbers.
fn text(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

fn report(commit: Commit) -> Value {
    json!([commit.version, commit.rows, commit.bytes_written])
}

fn open(name: String, at: Option<Earlier>, host: JavaObject) -> Result<Table> {
    let name = TableName::new(["spark"], name).map_err(Error::argument)?;
    let table = Table::hosted(name, Arc::new(Catalog(host.clone())), Storage::hosted(Arc::new(Files(host))))?;
    at.map_or(Ok(table.clone()), |at| table.at(at.resolve()?))
}

impl Earlier {
    fn resolve(self) -> Result<At> {
        match self {
            Self::Version(version) => Ok(At::Version(version)),
            Self::Tag(tag) => Ok(At::Tag(tag)),
            Self::Micros(micros) => DateTime::from_timestamp_micros(micros)
                .map(At::Time)
                .ok_or_else(|| Error::argument("the time is out of range")),
        }
    }
}

impl Change {
    fn apply(self, table: &Table, cluster: &impl Cluster) -> Result<Commit> {
        match self {
            Self::AddColumns { schema } => {
                let column = |field: &Field| {
                    let mut column = Arc::unwrap_or_clone(field.to_arrow()?);
                    column.metadata_mut().extend(field.doc.clone().map(|doc| ("doc".to_owned(), doc)));
                    Ok(Arc::new(column))
                };
                table.add_columns(&schema.fields().iter().map(column).collect::<Result<Vec<_>>>()?)
            }
            Self::RenameColumn { from, to } => table.rename_column(&from, &to),
            Self::DropColumns { columns } => table.drop_columns(&columns),
            Self::Publish { columns } => cluster.publish(&table.plan_publish(columns.as_deref())?),
            Self::Unpublish { columns } => table.unpublish(&columns),
            Self::Sync { r#match } => table.sync(r#match.map(|name| name.parse()).transpose()?),
            Self::StartAfresh {} => table.start_afresh(),
            Self::Restore { at, discard_other_writes: Some(true) } => {
                table.restore_discarding_other_writes(at.resolve()?)
            }
            Self::Restore { at, .. } => table.restore(at.resolve()?),
            Self::Tag { name, at } => table.tag(&name, at.map(Earlier::resolve).transpose()?).map(Commit::unchanged),
            Self::DropTag { name } => table.drop_tag(&name).map(|()| Commit::default()),
            Self::Refresh {} => cluster.refresh(table, &Functions::default()),
            Self::Optimize { sort_by } => cluster.optimize(&table.plan_optimize(&sort_by.unwrap_or_default())?),
            Self::CreateIndex { column, metric, kind } => {
                let metric = metric.map(|name| name.parse::<Metric>()).transpose().map_err(Error::argument)?;
                let kind = kind.map(|name| name.parse::<IndexKind>()).transpose()?;
                let options = metric.into_iter().fold(IndexOptions::default(), IndexOptions::metric);
                let options = kind.into_iter().fold(options, IndexOptions::kind);
                let build = match kind {
                    Some(kind) if !kind.is_of_vectors() => table.create_index(&column, options),
                    _ => cluster.index(&table.plan_index(&column, options)?),
                }?;
                Ok(Commit::new(build.commit.version, build.indexed, build.commit.bytes_written))
            }
        }
    }
}
