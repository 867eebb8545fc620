//! The examples of `docs/rust.md`, which a test of the manual compares with these.

use icestitch::Functions;
use icestitch::arrow::array::RecordBatch;

use crate::support::*;

#[tokio::test]
async fn the_examples_run() -> Result<(), Box<dyn std::error::Error>> {
    let warehouse = Warehouse::new();
    let table = warehouse.create(batch([("text", longs([1, 2]))]), files_of(10));
    let embed = |rows: &RecordBatch| Ok(batch([("emb", rows["text"].clone())]));
    table.update().apply(Some(vec!["text".into()]), embed).resumable("minilm-v2").execute()?;
    table.derive_with("emb", Some(vec!["text".into()]), embed).resumable("minilm-v2").execute()?;
    table.append(stream(batch([("text", longs([3]))])))?;
    table.refresh_columns(&Functions::default().with("emb", embed).resumable("minilm-v2"))?;

    let session = icestitch::datafusion::prelude::SessionContext::new();
    session.register_table("users", table.provider()?)?;
    assert_eq!(session.sql("SELECT * FROM users WHERE emb = text").await?.count().await?, 3);
    Ok(())
}
