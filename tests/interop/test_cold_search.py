"""Searches of an index on S3, by processes that start with nothing."""

import dataclasses
import json
import os
import subprocess
import sys
import time
import uuid

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.fs import FileSelector

import icestitch

ROWS, DIMENSION = 40_000, 64
RNG = np.random.default_rng(0)
# Real embeddings have far fewer degrees of freedom than elements.
POINTS = (RNG.normal(size=(ROWS + 40, 8)) @ RNG.normal(size=(8, DIMENSION))).astype(np.float32)
VECTORS, QUERIES = POINTS[:ROWS], POINTS[ROWS:]

WORKER = """
import json, sys, icestitch, numpy
table = icestitch.open(sys.argv[1], properties=json.loads(sys.argv[2]))
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
"""


def create(s3, folder, rows, vectors=VECTORS, **options):
    uri = f"sqlite:///{folder / 'catalog.db'}"
    catalog = icestitch.connect(uri, warehouse=f"s3://{s3.bucket}/{uuid.uuid4().hex}", properties=s3.properties)
    data = {"id": np.arange(rows), "emb": pa.FixedSizeListArray.from_arrays(vectors[:rows].ravel(), DIMENSION)}
    return catalog.create_table("ml.t", data, **options)


@pytest.fixture(scope="module")
def metadata(s3, tmp_path_factory):
    table = create(s3, tmp_path_factory.mktemp("cold"), ROWS, rows_per_file=ROWS // 2)
    table.create_index("emb")
    table.analyze(["id"])
    return table.metadata_location


@pytest.fixture
def link(s3, proxy):
    return proxy(s3.endpoint)


@pytest.fixture
def worker(s3, link, metadata, tmp_path):
    """Starts a process, by default with no memory cache, and returns a function that evaluates an expression there."""
    started = []

    def start(disk_mb, location=metadata, memory_mb=0):
        settings = {"ICESTITCH_CACHE_MB": str(memory_mb), "ICESTITCH_DISK_CACHE_MB": str(disk_mb)}
        environment = os.environ | settings | {"ICESTITCH_CACHE_DIR": str(tmp_path / "cache")}
        properties = json.dumps(dataclasses.replace(s3, endpoint=link.url).properties)
        command = [sys.executable, "-c", WORKER, location, properties]
        process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        started.append(process)

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        return ask

    yield start
    for process in started:
        process.communicate()


def nearest(query, where=None):
    return f"table.search('emb', {query.tolist()}, columns=['id'], where={where!r})['id'].to_pylist()"


def method(ask):
    return ask(f"str(table.explain_search('emb', {QUERIES[0].tolist()}, columns=[]))").split()[0]


def recall(ids, query, rows=slice(None)):
    truth = np.arange(ROWS)[rows][np.argsort(np.linalg.norm(VECTORS[rows] - query, axis=1))[:10]]
    return len(set(ids) & set(truth)) / 10


def test_a_cold_query_reads_a_few_ranges_and_never_the_index(worker, link):
    ask, recalls, sizes = worker(disk_mb=0), [], []
    ask(nearest(QUERIES[0]))
    assert link.reset().bytes_received < VECTORS.nbytes / 8
    for query in QUERIES[1:]:
        recalls.append(recall(ask(nearest(query)), query))
        traffic = link.reset()
        assert 0 < len(traffic.requests) <= 40
        sizes.append(traffic.bytes_received)
    # A query that has not settled reads on.
    assert np.mean(sizes) < VECTORS.nbytes / 10 and max(sizes) < VECTORS.nbytes / 3
    assert np.mean(recalls) >= 0.95
    assert method(ask) == "lists"


def test_a_cold_query_takes_three_round_trips_with_its_columns(worker, link):
    ask = worker(disk_mb=0)
    ask(nearest(QUERIES[0]))
    link.reset()
    # So long a wait that the requests of one round all arrive before any is answered.
    link.latency = 1.0
    ask(nearest(QUERIES[1]))
    assert 2 <= link.reset().round_trips(link.latency) <= 3


def test_returned_rows_of_many_row_groups_come_at_once(s3, worker, link, tmp_path):
    table = create(s3, tmp_path, ROWS // 2, properties={"write.parquet.row-group-size-bytes": str(256 << 10)})
    ask = worker(disk_mb=0, location=table.metadata_location)
    search = "table.search('emb', {}, columns=['emb'])['emb'].to_pylist()".format
    # The scan keeps its vectors, so a later query reads only what it returns.
    ask(search(QUERIES[0].tolist()))
    link.reset()
    link.latency = 1.0
    found = ask(search(QUERIES[1].tolist()))
    assert 1 <= link.reset().round_trips(link.latency) <= 2
    assert found == VECTORS[np.argsort(np.linalg.norm(VECTORS[: ROWS // 2] - QUERIES[1], axis=1))[:10]].tolist()


def test_filters_hold_when_cold(worker):
    ask = worker(disk_mb=0)
    for step in (10, 2000):
        recalls = [recall(ask(nearest(q, f"id % {step} = 0")), q, slice(None, None, step)) for q in QUERIES[:10]]
        assert np.mean(recalls) >= 0.93


@pytest.fixture
def filtered_traffic(s3, worker, link, tmp_path):
    """What a search of lists fetches, behind a second of latency, if one row in eight passes."""

    def measure(files):
        table = create(s3, tmp_path, ROWS, rows_per_file=ROWS // files)
        table.create_index("emb", kind="centroid")
        ask = worker(disk_mb=0, location=table.metadata_location, memory_mb=64)
        # A search with no query opens the table and the index, and no cell.
        ask(f"len(table.search('emb', numpy.empty((0, {DIMENSION})), columns=['id']))")
        link.reset()
        link.latency = 1.0
        query = QUERIES[1].tolist()
        found = ask(f"table.search('emb', {query}, columns=['id'], where='id % 8 = 0', effort=32)['id'].to_pylist()")
        assert len(found) == 10 and all(row % 8 == 0 for row in found)
        assert recall(found, QUERIES[1], slice(None, None, 8)) >= 0.9
        return link.reset()

    return measure


def test_a_filter_is_evaluated_while_the_cells_are_opened(filtered_traffic, link):
    assert filtered_traffic(files=2).round_trips(link.latency) == 3


def test_a_filter_on_many_files_is_tried_on_the_candidates_of_one_search(filtered_traffic):
    requests = filtered_traffic(files=400).requests
    in_index = [".stats" in request for request in requests]
    assert in_index == sorted(in_index, reverse=True)
    assert len({request for request in requests if ".stats" not in request}) < 200


def test_a_filter_on_candidates_keeps_the_rows_that_codes_cannot_tell_apart(s3, worker, tmp_path):
    vectors = VECTORS.copy()
    vectors[::400] = VECTORS[0] + np.random.default_rng(1).normal(scale=1e-3, size=(100, DIMENSION))
    table = create(s3, tmp_path, ROWS, vectors, rows_per_file=100)
    table.create_index("emb", kind="centroid")
    ask, query = worker(disk_mb=0, location=table.metadata_location), VECTORS[0] + 0.5
    truth = np.argsort(np.linalg.norm(vectors.astype(np.float64) - query, axis=1))[:10]
    assert (truth % 400 == 0).all() and set(ask(nearest(query, "id % 2 = 0"))) == set(truth)
    assert sorted(ask(nearest(query, "id % 10000 = 1"))) == [1, 10_001, 20_001, 30_001]


@pytest.mark.parametrize("kind", ["vamana", "centroid"])
def test_a_filter_that_statistics_show_to_be_narrow_opens_no_shard(s3, worker, link, tmp_path, kind):
    table = create(s3, tmp_path, ROWS // 4)
    table.create_index("emb", kind=kind)
    table.analyze(["id"])
    ask = worker(disk_mb=0, location=table.metadata_location)
    assert ask(nearest(QUERIES[0], "id = 7")) == [7]
    narrow = set(link.reset().requests)
    ask(f"len(table.search('emb', {QUERIES[0].tolist()}, columns=[]))")
    assert any(request.endswith(".stats.parquet") for request in set(link.reset().requests) - narrow)


def test_queries_warm_the_cache_for_this_process_and_the_next(worker, link, tmp_path):
    ask = worker(disk_mb=100)
    for query in QUERIES[:3]:
        ask(nearest(query))
    assert method(ask) == "lists"
    deadline = time.monotonic() + 60
    while method(ask) != "graph":
        assert time.monotonic() < deadline
    link.reset()
    ask(f"len(table.search('emb', {QUERIES.tolist()}, columns=[]))")
    assert link.reset().requests == []
    assert method(worker(disk_mb=100)) == "graph"
    assert link.reset().bytes_received < 100_000

    [copy] = (tmp_path / "cache").glob("*.icestitch-shard")
    damaged = np.fromfile(copy, np.uint8)
    damaged[len(damaged) // 4 :: 50] ^= 1
    copy.unlink()
    damaged.tofile(copy)
    assert recall(worker(disk_mb=100)(nearest(QUERIES[5])), QUERIES[5]) >= 0.8
    assert not copy.exists()


def test_a_cache_that_is_too_small_stays_empty(worker, tmp_path):
    ask = worker(disk_mb=1)
    assert ask(f"len(table.search('emb', {QUERIES.tolist()}, columns=[]))") == 10 * len(QUERIES)
    assert method(ask) == "lists"
    assert list(tmp_path.glob("cache/*.icestitch-shard")) == []


def test_a_refresh_builds_a_missing_or_damaged_shard_again(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("ICESTITCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("ICESTITCH_DISK_CACHE_MB", "100")
    table, store = create(s3, tmp_path, 1000), s3.filesystem()
    table.create_index("emb")
    folder = FileSelector(table.metadata_location.removeprefix("s3://").rsplit("/", 2)[0], recursive=True)

    def shard():
        blobs = [file for file in store.get_file_info(folder) if file.path.endswith(".stats.parquet")]
        return max(blobs, key=lambda file: file.size).path

    store.delete_file(shard())
    with pytest.warns(Warning, match="is built again"):
        assert table.refresh_index("emb").indexed == 1000

    path = shard()
    with store.open_input_stream(path) as source:
        contents = bytearray(source.read())
    # This lies in the graph, which only a download reads.
    contents[len(contents) * 3 // 4] ^= 1
    with store.open_output_stream(path) as target:
        target.write(bytes(contents))
    with pytest.raises(icestitch.CorruptError):
        table.warm_index("emb")
    with pytest.warns(Warning, match="is built again"):
        assert table.refresh_index("emb").indexed == 1000
    table.warm_index("emb")


def test_a_cold_look_up_reads_a_few_ranges_of_the_index_and_one_file(s3, worker, link, tmp_path):
    catalog = icestitch.connect(
        tmp_path / "keys", warehouse=f"s3://{s3.bucket}/{uuid.uuid4().hex}", properties=s3.properties
    )
    names = [uuid.UUID(bytes=RNG.bytes(16)).hex for _ in range(400_000)]
    table = catalog.create_table("ml.t", {"name": names, "x": np.arange(len(names))}, key="name", rows_per_file=50_000)
    table.create_index("name", kind="btree")
    ask = worker(disk_mb=0, location=table.metadata_location)
    assert ask(f"table.get({names[123_456]!r})['x'].to_pylist()") == [123_456]
    requests, fetched = ask("[table.traffic().requests, table.traffic().bytes_read]")
    assert requests <= 16 and fetched < table.indexes()[0].bytes / 10


def test_a_keyword_search_reads_a_small_part_of_its_index(s3, link, worker, tmp_path):
    words = np.char.add("w", RNG.zipf(1.3, (100_000, 30)).clip(max=20_000).astype(str))
    catalog = icestitch.connect(
        f"sqlite:///{tmp_path / 'catalog.db'}",
        warehouse=f"s3://{s3.bucket}/{uuid.uuid4().hex}",
        properties=s3.properties,
    )
    table = catalog.create_table("ml.t", {"id": np.arange(len(words)), "body": [" ".join(row) for row in words]})
    table.create_index("body", kind="text")
    evaluate = worker(0, table.metadata_location)
    ids = evaluate("table.search_text('body', 'w500 w900', columns='id')['id'].to_pylist()")
    assert len(ids) == 10 and all({"w500", "w900"} & set(words[row]) for row in ids)
    traffic = link.reset()
    assert traffic.bytes_received < table.indexes()[0].bytes / 4 and len(traffic.requests) < 40
