"""Matrices, shuffled batches and loader workers."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icestitch


def ids(batches):
    return [number for batch in batches for number in batch["id"].to_pylist()]


def test_vectors_come_back_as_the_matrix_that_went_in(catalog):
    vectors = np.random.default_rng(0).random((3000, 130), np.float32)
    table = catalog.create_table("t", {"id": np.arange(3000), "v": vectors}, rows_per_file=2500)
    matrix = table.scan("v").to_numpy()
    assert matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.flags.writeable
    np.testing.assert_array_equal(matrix, vectors)
    mixed = table.scan(["v", "id"], where="id % 3 = 0").to_numpy()
    assert mixed.dtype == np.float64
    np.testing.assert_array_equal(mixed, np.column_stack([vectors, np.arange(3000)])[::3])
    for batch in table.scan().batches(700, seed=1):
        arrays = icestitch.to_arrays(batch)
        np.testing.assert_array_equal(arrays["v"], vectors[arrays["id"]])


def test_null_is_never_a_number_unless_asked(catalog):
    vectors = pa.array([None, [1.0, 2.0]], pa.list_(pa.float32()))
    table = catalog.create_table("t", {"n": [None, 7], "v": vectors, "f": [0.5, 1], "s": ["a", "b"]})
    np.testing.assert_array_equal(table.scan(["n"]).to_numpy(), [[np.nan], [7]])
    np.testing.assert_array_equal(table.scan(["v"]).to_numpy(), [[np.nan, np.nan], [1, 2]])
    np.testing.assert_array_equal(icestitch.to_arrays(table.head())["v"], [[np.nan, np.nan], [1, 2]])
    assert table.scan(["n", "v"]).to_numpy("int32", fill=-1).tolist() == [[-1, -1, -1], [7, 1, 2]]
    for columns, options, message in [
        ("n", {"dtype": "int64"}, '"n" has NULLs'),
        ("n", {"dtype": "int32", "fill": 0.5}, "fill=0.5"),
        ("f", {"dtype": "int64"}, 'row 0 of the column "f"'),
        ("s", {}, '"s".*leave it out'),
        ("n", {"dtype": "uint8"}, "astype"),
    ]:
        with pytest.raises(icestitch.InputError, match=message):
            table.scan(columns).to_numpy(**options)


def test_a_seed_gives_the_same_order_in_every_release(table):
    assert ids(table.scan().batches(seed=7))[:6] == [70, 31, 81, 96, 99, 88]


def test_shards_share_the_rows(table):
    table.delete("id % 9 = 0")
    scan = table.scan("id", where="x > 4")
    shards = [ids(scan.batches(8, seed=3, shard=(index, 3), buffer_rows=16)) for index in range(3)]
    assert sorted(number for shard in shards for number in shard) == ids(scan.batches())
    assert ids(scan.batches(seed=3)) != ids(scan.batches(seed=4)) != ids(scan.batches(shuffle=True))
    assert ids(scan.batches(shard=(0, 2))) + ids(scan.batches(shard=(1, 2))) == ids(scan.batches(shuffle=False, seed=1))
    with pytest.raises(icestitch.InputError, match="same seed"):
        scan.batches(shuffle=True, shard=(0, 2))
    with pytest.raises(icestitch.InputError, match="no shard 2 of 2"):
        scan.batches(shard=(2, 2))


def test_a_pickled_scan_keeps_its_version_and_a_pickled_table_does_not(catalog, table):
    scan, past = table.scan("id", where="id < 50"), table.at(table.version)
    pickled = pickle.dumps((table, scan, past, icestitch.open(table.metadata_location).scan()))
    table.delete("id >= 10")
    assert [copy.count() for copy in pickle.loads(pickled)] == [10, 50, 100, 100]

    catalog.drop_table("ml.t")
    catalog.create_table("ml.t", {"id": [1]})
    with pytest.raises(icestitch.InputError, match="no longer the table"):
        pickle.loads(pickled)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_read_after_the_parent_has(table, script, start):
    table.update({"y": "x * 2"})
    source = """
        import multiprocessing, sys
        import icestitch

        def work(table, scan, worker, results):
            rows = [y for batch in scan.batches(16, seed=5, shard=(worker, 2)) for y in batch["y"].to_pylist()]
            results.put((rows, table.count("y < 20"), table.scan("y").to_numpy().sum()))

        if __name__ == "__main__":
            table = icestitch.connect("./warehouse").table("ml.t")
            scan = table.scan(["id", "y"])
            scan.to_numpy()
            unfinished = scan.batches(10)
            next(unfinished)
            context = multiprocessing.get_context(sys.argv[1])
            results = context.Queue()
            workers = [context.Process(target=work, args=(table, scan, n, results), daemon=True) for n in range(2)]
            for worker in workers:
                worker.start()
            first, second = results.get(timeout=100), results.get(timeout=100)
            assert sorted(first[0] + second[0]) == list(range(0, 200, 2))
            assert first[1:] == second[1:] == (10, 9900)
            assert sum(map(len, unfinished)) == 90
    """
    script(source, start)


def test_arrays_round_no_integer_beside_a_null():
    big = 2**53 + 1
    columns = {"one": [big, None], "inner": [[big, None], [1, 2]], "outer": [[-big, 1], None]}
    arrays = icestitch.to_arrays(pa.table({**columns, "small": [7, None]}))
    assert {name: arrays[name].tolist() for name in columns} == columns
    np.testing.assert_array_equal(arrays["small"], [7, np.nan])


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(("rows", "size", "shards"), [(2049, 256, 8), (100, 7, 3), (3, 2, 5), (17, 1, 4), (64, 8, 8)])
def test_every_shard_has_the_same_number_of_batches(catalog, rows, size, shards, seed):
    scan = catalog.create_table("ml.t", {"id": np.arange(rows)}, rows_per_file=700).scan()
    parts = [list(scan.batches(size, seed=seed, shard=(n, shards), buffer_rows=size * 2)) for n in range(shards)]
    assert len({len(part) for part in parts}) == 1
    assert sorted(n for part in parts for batch in part for n in batch["id"].to_pylist()) == list(range(rows))
    assert all(len(batch) == size for part in parts for batch in part[:-1])
    assert max(len(part[-1]) for part in parts) <= size + 1


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"seed": 1, "shard": (1, 3), "buffer_rows": 10}], ids=str)
def test_an_epoch_resumes_at_any_batch(table, options):
    scan = table.scan(where="id % 9 <> 0")
    whole = list(scan.batches(4, **options))
    for start in range(len(whole) + 2):
        assert list(scan.batches(4, start=start, **options)) == whole[start:]


def test_a_resumed_epoch_does_not_read_the_earlier_batches(table, warehouse):
    next(path for path in warehouse.glob("ml/t/data/*.parquet") if pq.read_table(path)["id"][0].as_py() == 0).unlink()
    assert next(table.scan().batches(10, start=3, buffer_rows=50))["id"].to_pylist() == list(range(30, 40))
