//! New files from the chunks of old ones.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{DataType, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::WriterProperties;
use update_file::{Compression, Error, Part, Reader, Result, Splicer, Summary, WriterOptions, can_splice};

use crate::generate::{Style, batch, every_type, field, list};
use crate::support::*;

const ENDS: [u64; 2] = [200, 300];

fn options() -> WriterOptions {
    WriterOptions::default().row_group_ends(ENDS.to_vec())
}

fn copy(file: &Reader, schema: SchemaRef) -> Result<(Vec<u8>, Summary)> {
    let mut splicer = Splicer::new(Vec::new(), schema, options())?;
    for _ in ENDS {
        file.columns().try_for_each(|column| splicer.push(Part::Copy(file, column)))?;
    }
    splicer.finish()
}

/// It fails unless every chunk has Parquet's own offset index.
fn read_by_page_index(file: &Bytes, rows: Range<usize>) -> RecordBatch {
    let options =
        ArrowReaderOptions::new().with_skip_arrow_metadata(true).with_offset_index_policy(PageIndexPolicy::Required);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap();
    let selection = RowSelection::from_consecutive_ranges([rows].into_iter(), 300);
    builder.with_row_selection(selection).build().unwrap().next().unwrap().unwrap()
}

#[test]
fn a_copy_of_every_column_is_the_same_file() {
    for style in [Style::DENSE, Style::MIXED] {
        let data = batch(&mut Rng::with_seed(1), &every_type(true), 300, style);
        let (bytes, summary) = write(&data, options());
        let (copied, copied_summary) = copy(&open(&bytes), data.schema()).unwrap();
        assert!(copied == bytes);
        assert_eq!(copied_summary, summary);
    }
}

#[test]
fn copied_encoded_and_null_columns_mix_under_new_names() {
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let style = Style::random(rng);
        let [ours, theirs, fresh] =
            [Style::DENSE, style, Style::MIXED].map(|style| batch(rng, &every_type(true), 300, style));
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(200))
            .set_write_batch_size(30)
            .set_data_page_row_count_limit(60)
            .set_compression(parquet::basic::Compression::SNAPPY);
        let files = [open(&write(&ours, options()).0), open(&write_with_parquet(&theirs, properties.build()))];
        let renamed = ours
            .schema_ref()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_name(format!("new {}", field.name())));
        let schema = Arc::new(Schema::new(renamed.collect::<Vec<_>>()));
        let origins: Vec<usize> = schema.fields().iter().map(|_| rng.usize(..4)).collect();

        let mut splicer = Splicer::new(Vec::new(), schema.clone(), options()).unwrap();
        for (start, len) in [(0, 200), (200, 100)] {
            for (index, &origin) in origins.iter().enumerate() {
                let array = fresh.column(index);
                let part = match files.get(origin) {
                    Some(file) => Part::Copy(file, all_columns(file)[index]),
                    None if origin == 2 => Part::Arrays(vec![array.slice(start, 7), array.slice(start + 7, len - 7)]),
                    None => Part::Nulls,
                };
                splicer.push(part).unwrap();
            }
        }
        let (bytes, summary) = splicer.finish().unwrap();

        let expected = origins.iter().enumerate().map(|(index, &origin)| match [&ours, &theirs, &fresh].get(origin) {
            Some(batch) => batch.column(index).clone(),
            None => new_null_array(schema.field(index).data_type(), 300),
        });
        let (expected, bytes, context) = (expected.collect::<Vec<ArrayRef>>(), mapped(&bytes), format!("seed {seed}"));
        assert_same(read_with_parquet(&bytes).columns(), &expected, &context);
        let late: Vec<ArrayRef> = expected.iter().map(|array| array.slice(130, 140)).collect();
        assert_same(read_by_page_index(&bytes, 130..270).columns(), &late, &context);
        let file = open(&bytes);
        assert_reads(&file, &expected, rng, &context);
        file.verify().unwrap();
        assert!(file.column_by_name("new c1").unwrap().is_some());
        let direct = write(&table(expected), options()).1;
        for (spliced, direct) in summary.leaves.iter().zip(&direct.leaves).take(17) {
            assert_eq!((spliced.values, spliced.nulls), (direct.values, direct.nulls), "{context}");
            assert_eq!((&spliced.lower, &spliced.upper), (&direct.lower, &direct.upper), "{context}");
        }
    }
}

#[test]
fn only_chunks_that_mean_the_same_can_be_spliced() {
    let schema = Arc::new(Schema::new(vec![field(1, "v", list(2, DataType::Int32, true), true)]));
    let file = open(&write(&batch(&mut Rng::with_seed(1), &schema, 300, Style::MIXED), options()).0);
    let fits = |data_type, nullable, ends: &[u64]| {
        can_splice(&file, all_columns(&file)[0], &field(1, "w", data_type, nullable), ends).unwrap()
    };
    assert!(fits(list(2, DataType::Int32, true), true, &ENDS));
    assert!(!fits(list(2, DataType::Int32, true), true, &[300]), "two dictionaries cannot be joined");
    assert!(!fits(list(2, DataType::Int32, true), true, &[100, 300]));
    assert!(!fits(list(2, DataType::Int32, true), true, &[200]));
    assert!(!fits(list(2, DataType::Int32, true), false, &ENDS));
    assert!(!fits(list(2, DataType::Int32, false), true, &ENDS));
    assert!(!fits(list(2, DataType::Int64, true), true, &ENDS));
    assert!(!fits(DataType::Int32, true, &ENDS));
    let promoted = Arc::new(Schema::new(vec![field(1, "v", list(2, DataType::Int64, true), true)]));
    assert!(matches!(copy(&file, promoted), Err(Error::Invalid(_))));

    let pair = |ids: [i32; 2]| {
        DataType::Struct(ids.map(|id| field(id, &format!("f{id}"), DataType::Int32, true)).to_vec().into())
    };
    let schema = Arc::new(Schema::new(vec![field(1, "s", pair([2, 3]), true)]));
    let file = open(&write(&batch(&mut Rng::with_seed(1), &schema, 300, Style::MIXED), options()).0);
    let fits = |id, inner| can_splice(&file, all_columns(&file)[0], &field(id, "s", pair(inner), true), &ENDS).unwrap();
    assert_eq!([fits(1, [2, 3]), fits(11, [12, 13]), fits(1, [3, 2]), fits(1, [2, 4])], [true, true, false, false]);
}

#[test]
fn row_groups_that_a_full_buffer_cut_are_joined_again() {
    for seed in 0..4 {
        let rng = &mut Rng::with_seed(seed);
        let schema = Arc::new(every_type(true).project(&[2, 4, 8, 17]).unwrap());
        let styles = [1.0, 0.0, 0.3, 1.0, 0.0].map(|null_share| Style { null_share, ..Style::DENSE });
        let data = concat_batches(&schema, &styles.map(|style| batch(rng, &schema, 60, style))).unwrap();
        let uncompressed = options().compression(Compression::None);
        let source = open(&write(&data, uncompressed.clone().row_group_bytes(rng.u64(1500..4000))).0);
        assert!(source.row_group_ends().len() > ENDS.len());
        assert!(
            source
                .columns()
                .zip(schema.fields())
                .all(|(column, field)| can_splice(&source, column, field, &ENDS).unwrap())
        );

        let (bytes, summary) = copy(&source, schema).unwrap();
        let (bytes, context) = (mapped(&bytes), format!("seed {seed}"));
        let file = open(&bytes);
        assert_eq!(file.row_group_ends(), ENDS);
        assert_same(read_with_parquet(&bytes).columns(), data.columns(), &context);
        assert_reads(&file, data.columns(), rng, &context);
        file.verify().unwrap();
        let metrics =
            |summary: Summary| summary.leaves.into_iter().map(|leaf| (leaf.values, leaf.nulls, leaf.lower, leaf.upper));
        assert!(metrics(summary).eq(metrics(write(&data, uncompressed).1)), "{context}");
    }
}

#[test]
fn a_damaged_chunk_is_not_copied() {
    let data = batch(&mut Rng::with_seed(1), &every_type(true), 300, Style::DENSE);
    let (bytes, summary) = write(&data, options());
    let mut damaged = bytes.to_vec();
    damaged[summary.row_group_offsets[1] as usize + 25] ^= 1;
    assert!(matches!(copy(&open(&Bytes::from(damaged)), data.schema()), Err(Error::Corrupt(_))));
}
