"""Vectors of float16, bfloat16 and bytes keep their width, and bits have Hamming distance."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

import icestitch
from support import ROOT, readers

TYPES = [np.float16, np.int8, np.uint8]
PROPERTY = "write.icestitch.element.column.emb"


def vectors(dtype, rows=600, width=32, seed=0):
    rng = np.random.default_rng(seed)
    if dtype in (np.int8, np.uint8):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (rows, width), dtype, endpoint=True)
    return rng.standard_normal((rows, width)).astype(dtype)


def matrix(rows, name="emb"):
    return icestitch.to_arrays(rows.select([name]))[name]


def assert_same(rows, expected, name="emb"):
    found = matrix(rows, name)
    assert found.dtype == expected.dtype and np.array_equal(found, expected)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_result_has_the_type_that_was_written_and_engines_get_icebergs(catalog, dtype):
    emb = vectors(dtype)
    table = catalog.create_table("ml.t", {"id": np.arange(600), "emb": emb}, key="id")
    scan = table.scan()
    assert_same(scan.to_arrow(), emb)
    assert_same(scan.to_reader().read_all(), emb)
    assert_same(pa.Table.from_batches(scan.batches(64)), emb)
    assert_same(pa.Table.from_batches(scan.batches(64, seed=1)).sort_by("id"), emb)
    assert_same(scan.take([5, 2]), emb[[5, 2]])
    assert_same(table.get([7]), emb[[7]])
    assert_same(table.search("emb", emb[9], k=1), emb[[9]])
    assert scan.to_pandas()["emb"][3].dtype == scan.to_polars()["emb"][3].to_numpy().dtype == dtype
    assert_same(catalog.create_table("ml.copy", scan).scan().to_arrow(), emb)

    dataset = scan.to_dataset()
    for source in ("scan", "dataset", '"table"'):
        assert duckdb.sql(f"SELECT emb FROM {source} WHERE id = 4").fetchall() == [(emb[4].tolist(),)]
    assert dataset.count_rows() == 600
    assert scan.to_lazy().collect()["emb"].to_list() == emb.tolist()
    assert StaticTable.from_metadata(table.metadata_location).scan().to_arrow()["emb"].to_pylist() == emb.tolist()


def test_new_columns_keep_their_type_through_renames_publishing_and_time(catalog):
    emb = vectors(np.float16)
    table = catalog.create_table("ml.t", {"id": np.arange(600), "old": emb}, key="id", private=["old"])
    table.update(lambda batch: {"made": emb[batch["id"].to_numpy()]}, inputs=["id"])
    table.merge({"id": np.arange(600), "merged": emb})
    table.derive("derived", lambda batch: emb[batch["id"].to_numpy()], inputs=["id"])
    before = table.version
    table.rename_column("made", "renamed")
    table.publish()
    table.optimize()
    for name in ("old", "renamed", "merged", "derived"):
        assert_same(table.scan().to_arrow(), emb, name)
    assert_same(table.at(before).scan().to_arrow(), emb, "made")
    assert "icestitch:" not in StaticTable.from_metadata(table.metadata_location).metadata.model_dump_json()

    table.drop_columns(["old"])
    table.merge({"id": np.arange(600), "old": vectors(np.float32)})
    wide = table.version
    table.publish()
    published = table.version
    table.drop_columns(["old"])
    table.merge({"id": np.arange(600), "old": emb})
    table.publish()
    for version in (wide, published):
        assert_same(table.at(version).scan().to_arrow(), vectors(np.float32), "old")


def test_members_nulls_and_special_values(catalog):
    halves = pa.array(np.array([1, np.inf, -0.0, 6e-8, 0, 65504], np.float16), mask=np.arange(6) == 4)
    lists = pa.ListArray.from_arrays([0, 4, 4, 4, 6], halves, mask=pa.array([False, True, False, False]))
    photos = pa.StructArray.from_arrays([lists], ["emb"])
    table = catalog.create_table("ml.t", {"id": [0, 1, 2, 3], "photo": photos})
    assert table.scan().to_arrow()["photo"].to_pylist() == photos.to_pylist()
    assert table.scan(["photo.emb"], limit=2).to_arrow()["photo.emb"].type.value_type == pa.float16()
    assert table.head().schema.field("photo").type.field("emb").type.value_type == pa.float16()


def test_parts_of_different_types_make_a_wide_column(catalog):
    parts = [vectors(np.int8), vectors(np.uint8)]
    table = catalog.create_table("ml.t", ({"emb": part} for part in parts))
    assert_same(table.scan().to_arrow(), np.vstack(parts).astype(np.int32))


WRITES = {
    "append": lambda table, value: table.append({"id": [1000], "emb": value}),
    "upsert": lambda table, value: table.upsert({"id": [3], "emb": value}),
    "merge": lambda table, value: table.merge({"id": [3], "emb": value}),
    "update": lambda table, value: table.update({"emb": str(value[0].tolist())}, where="id = 3"),
}


@pytest.mark.parametrize("private", [[], ["emb"]])
@pytest.mark.parametrize("write", WRITES)
def test_a_value_that_does_not_fit_widens_the_column_and_is_not_rounded(catalog, write, private):
    table = catalog.create_table("ml.t", {"id": np.arange(600), "emb": vectors(np.float16)}, key="id", private=private)
    WRITES[write](table, np.full((1, 32), 0.5, np.float32))
    assert table.head().schema.field("emb").type.value_type == pa.float16()
    table.delete("id = 1000")
    WRITES[write](table, np.full((1, 32), 0.1, np.float32))
    found = matrix(table.scan(where="id = 1000" if write == "append" else "id = 3").to_arrow())
    assert found.dtype == np.float32 and (found == np.float32(0.1)).all()


@pytest.mark.parametrize("publish", [False, True])
def test_a_column_with_a_sql_recipe_is_wide(catalog, publish):
    emb = vectors(np.float16, 2, 2)
    table = catalog.create_table("ml.t", {"q": [1, 2], "emb": emb, "source": emb.astype(np.float32)})
    table.derive("emb", "source", publish=publish)
    table.derive("new", "[CAST(q AS TINYINT)]", publish=publish)
    assert table.head().schema.field("new").type.value_type == pa.int32()
    table.append({"q": [3], "source": np.full((1, 2), 0.1, np.float32)})
    assert (matrix(table.scan(where="q = 3").to_arrow()) == np.float32(0.1)).all()


@pytest.mark.parametrize("publish", [False, True])
@pytest.mark.parametrize("types", [(np.float32, np.float16), (np.float16, np.float32)])
def test_a_restored_column_has_its_own_type_and_not_its_namesakes(catalog, types, publish):
    table = catalog.create_table("ml.t", {"id": np.arange(600)}, key="id")
    table.merge({"id": np.arange(600), "emb": vectors(types[0])}, publish=publish)
    version = table.version
    table.drop_columns(["emb"])
    table.merge({"id": np.arange(600), "emb": vectors(types[1])}, publish=publish)
    table.restore(version)
    assert_same(table.scan().to_arrow(), vectors(types[0]))


def test_a_column_that_is_published_again_stays_narrow(catalog):
    table = catalog.create_table("ml.t", {"id": np.arange(600), "emb": vectors(np.int8)}, key="id")
    table.unpublish(["emb"])
    table.publish()
    assert_same(table.scan().to_arrow(), vectors(np.int8))


def test_another_engines_wider_value_is_an_error_with_a_way_out(catalog, warehouse):
    table = catalog.create_table("ml.t", {"emb": vectors(np.int8, 2, 2)})
    theirs = readers.pyiceberg_catalog(warehouse).load_table("ml.t")
    theirs.append(pa.table({"emb": [[300, 1]]}, theirs.schema().as_arrow()))
    with pytest.raises(icestitch.InputError, match=PROPERTY):
        table.scan().to_arrow()
    table.set_properties({PROPERTY: "wide"})
    assert [300, 1] in table.scan().to_arrow()["emb"].to_pylist()


def as_bfloat16(floats):
    item = pa.field("item", pa.binary(2), metadata={"ARROW:extension:name": "lance.bfloat16"})
    upper = pa.py_buffer((floats.view(np.uint32) >> 16).astype(np.uint16))
    values = pa.Array.from_buffers(pa.binary(2), floats.size, [None, upper])
    return pa.FixedSizeListArray.from_arrays(values, type=pa.list_(item, floats.shape[1]))


@pytest.mark.parametrize(("dtype", "width"), [(np.float16, 2), ("bfloat16", 2), (np.int8, 1)])
def test_files_and_graphs_take_the_vectors_own_width(catalog, dtype, width):
    wide = vectors(np.float32, 6000, 256)
    if dtype == "bfloat16":
        emb = (wide.view(np.uint32) & 0xFFFF0000).view(np.float32)
        given = as_bfloat16(emb)
    else:
        emb = given = (wide * (1 if width == 2 else 20)).astype(dtype)
    table = catalog.create_table("ml.t", {"id": np.arange(6000), "emb": given})
    assert table.properties[PROPERTY] == (dtype if dtype == "bfloat16" else np.dtype(dtype).name)
    assert_same(table.scan().to_arrow(), emb)
    (file,) = StaticTable.from_metadata(table.metadata_location).scan().plan_files()
    assert file.file.file_size_in_bytes < 1.05 * width * emb.size

    floats = catalog.create_table("ml.wide", {"id": np.arange(6000), "emb": wide})
    for indexed in (table, floats):
        indexed.create_index("emb", compact=True)
    # The graph and its lists each hold the vectors.
    assert floats.indexes()[0].bytes - table.indexes()[0].bytes > 0.98 * 2 * (4 - width) * emb.size
    found, exact = (table.search("emb", wide[:5], columns=["id"], effort=6000, exact=exact) for exact in (False, True))
    assert found == exact


def sign_bits(rows, seed):
    """The signs of points near a sheet, as binary embeddings are."""
    sheet = np.random.default_rng(0).standard_normal((12, 128))
    return np.packbits(np.random.default_rng(seed).standard_normal((rows, 12)) @ sheet > 0, axis=1)


def differing(queries, rows):
    return np.unpackbits(queries[:, None] ^ rows[None], axis=2).sum(axis=2)


FORMS = {
    "uint8": lambda bits: bits,
    "int8": lambda bits: bits.view(np.int8),
    "fixed": lambda bits: pa.array([row.tobytes() for row in bits], pa.binary(16)),
    "binary": lambda bits: [row.tobytes() for row in bits],
}


@pytest.mark.parametrize("kind", [None, "vamana", "centroid"])
@pytest.mark.parametrize("form", FORMS)
def test_hamming_distance_is_the_number_of_bits_that_differ(catalog, form, kind):
    bits, queries = sign_bits(3000, 1), sign_bits(30, 2)
    table = catalog.create_table("ml.t", {"id": np.arange(2800), "emb": FORMS[form](bits[:2800])}, key="id")
    if kind:
        table.create_index("emb", metric="hamming", kind=kind)
    table.append({"id": np.arange(2800, 3000), "emb": FORMS[form](bits[2800:])})
    truth = differing(queries, bits)
    for _ in range(2):
        hits = table.search("emb", FORMS[form](queries), columns=["id"], metric=None if kind else "hamming")
        ids, distances = (hits[name].to_numpy().reshape(30, 10) for name in ("id", "_distance"))
        assert np.array_equal(distances, np.take_along_axis(truth, ids, axis=1))
        assert (distances <= np.sort(truth)[:, 9:10]).mean() >= (0.95 if kind else 1)
        table.optimize()
        table.refresh()
    assert table.search("emb", bits[7].tobytes(), k=1, metric="hamming")["_distance"].to_pylist() == [0]

    pairs = table.near_duplicates("emb", 12, where="id < 500", exact=True, metric="hamming")
    expected = np.argwhere(np.triu(differing(bits[:500], bits[:500]) <= 12, 1))
    assert len(expected) and np.array_equal(np.column_stack([pairs["left_id"], pairs["right_id"]]), expected)


def golden_vectors():
    """What the golden table holds. A generator's numbers may change between releases of NumPy."""
    numbers = (np.arange(300 * 8).reshape(300, 8) ** 2 * 2_654_435_761 >> 24) % 256
    return {
        "half": (numbers / 8).astype(np.float16),
        "signed": (numbers - 128).astype(np.int8),
        "bits": numbers.astype(np.uint8),
    }


@pytest.mark.filterwarnings("error")
def test_the_golden_table_reads_and_its_graphs_of_version_2_serve():
    table = icestitch.open(ROOT / "crates/icestitch/tests/golden/narrow-vectors")
    assert table.verify()
    assert [(index.metric, index.rows) for index in table.indexes()] == [("l2", 300), ("cosine", 300), ("hamming", 300)]
    for name, expected in golden_vectors().items():
        assert_same(table.scan().to_arrow(), expected, name)
        assert_same(table.search(name, expected[40:50], k=1), expected[40:50], name)


def test_what_is_no_bits_is_refused_or_left_out(catalog):
    rows = {"id": [0, 1, 2], "bits": [b"ab", b"cd", None], "ints": [[1, 2], [300, 2], [None, 2]], "emb": [[0.5]] * 3}
    table = catalog.create_table("ml.t", rows)
    assert table.search("bits", b"ab")["_distance"].to_pylist() == [0, 3]
    assert table.search("ints", [1, 2], metric="hamming")["id"].to_pylist() == [0]
    table.create_index("bits", metric="hamming")
    for call, cause in [
        (lambda: table.create_index("emb", metric="hamming"), "packed into bytes"),
        (lambda: table.create_index("bits"), "metric hamming"),
        (lambda: table.search("bits", b"ab", metric="l2"), "metric hamming"),
        (lambda: table.search("bits", [0.5, 1]), "query 0 holds 0.5"),
        (lambda: table.search("bits", b"abc"), "24 bits"),
        (lambda: table.append({"id": [3], "bits": [b"abc"]}), "index of vectors of 2"),
    ]:
        with pytest.raises(icestitch.InputError, match=cause):
            call()
