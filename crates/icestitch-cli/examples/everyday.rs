//! Makes calls for `python -m benches.everyday`, which times them.
//!
//! It reads one call from each line of its input, and answers `done`. The only argument is the warehouse.

use std::error::Error;
use std::fs::File;
use std::path::PathBuf;

use arrow::ipc::writer::FileWriter;
use arrow::record_batch::RecordBatch;
use icestitch::{Catalog, SqlOutput};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Call {
    Scan(Option<Vec<String>>, Option<String>),
    Take(Vec<u64>),
    Sql(String),
    Update(String, String),
    Derive(String, String),
    Delete(String),
    /// Writes the rows of the last call to a file.
    Save(PathBuf),
}

fn main() -> Result<(), Box<dyn Error>> {
    let catalog = Catalog::connect(&std::env::args().nth(1).ok_or("name the warehouse")?)?;
    let (table, mut rows) = (|| catalog.table("bench.t"), Vec::<RecordBatch>::new());
    for line in std::io::stdin().lines() {
        let earlier = std::mem::take(&mut rows);
        match serde_json::from_str(&line?)? {
            Call::Scan(columns, filter) => {
                drop(earlier);
                let scan = columns.iter().try_fold(table()?.scan()?, |scan, columns| scan.select(columns))?;
                rows = filter.iter().try_fold(scan, |scan, filter| scan.filter(filter))?.collect()?;
            }
            Call::Take(numbers) => rows = table()?.scan()?.take_batches(&numbers)?,
            Call::Sql(statement) => {
                if let SqlOutput::Rows(query) = catalog.sql(&statement)? {
                    rows = query.collect()?;
                }
            }
            Call::Update(column, sql) => drop(table()?.update().set(column, sql).execute()?),
            Call::Derive(column, sql) => drop(table()?.derive(column, sql).execute()?),
            Call::Delete(condition) => drop(table()?.delete(&condition)?),
            Call::Save(path) => {
                let schema = earlier.first().ok_or("the last call gave no rows")?.schema();
                let mut file = FileWriter::try_new_buffered(File::create(path)?, &schema)?;
                earlier.iter().try_for_each(|batch| file.write(batch))?;
                file.finish()?;
            }
        }
        println!("done");
    }
    Ok(())
}
