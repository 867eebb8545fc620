"""`inspect` on our files and on those of other writers."""

import numpy as np
import pytest

from support.tables import TABLE, create, report


def blobs(cli):
    """The blobs of every Puffin file of the table, by type."""
    files = cli.catalog.glob("ml/t/**/*.stats")
    return {blob["type"]: {**blob, "file": file} for file in files for blob in report(cli, "inspect", file)["blobs"]}


def test_a_root_leads_to_a_column_set_and_that_to_a_column_file(cli):
    create(cli, {"id": range(1000)})
    cli("update", TABLE, "y = nullif(id, 5)")
    [entry] = blobs(cli)["icestitch-root-v1"]["content"]["column-sets"]
    [file] = report(cli, "inspect", entry["path"])["blobs"][0]["content"]["files"]
    found = report(cli, "inspect", file["path"])
    [column] = found["columns"]
    assert (found["rows"], found["bytes"]) == (1000, file["size"]) and found["offset_index_bytes"] > 0
    assert (column["id"], column["name"], column["type"], column["nulls"]) == (2, "y", "long", 1)
    assert "rows: 1000\n" in cli("inspect", file["path"]).stdout


def test_an_index_shows_its_shape(cli):
    create(cli, {"emb": list(np.random.default_rng(0).random((3000, 12), np.float32))})
    cli("index", TABLE, "emb", "--metric", "cosine")
    found = blobs(cli)
    for blob_type in ("ann-vamana-graph-v1", "ann-centroid-index-v1"):
        content = found[blob_type]["content"]
        assert (content["metric"], content["dimension"], content["rows"]) == ("cosine", 12, 3000)
    assert found["ann-routing-v1"]["content"]["dimension"] == 12
    cli("index", TABLE, "emb", "--kind", "centroid")
    assert blobs(cli)["ann-cell-v1"]["content"]["rows"] == 3000


def test_other_writers_blobs_are_listed_and_their_deletion_vectors_opened(cli, fixtures):
    java = report(cli, "inspect", fixtures / "iceberg-java/puffin-v1/sample-metric-data-compressed-zstd.bin")
    assert java["properties"] == {"created-by": "Test 1234"}
    assert [(blob["type"], blob["fields"]) for blob in java["blobs"]] == [("some-blob", [1]), ("some-other-blob", [2])]
    go = report(cli, "inspect", fixtures / "iceberg-go/dv-puffin/multi-blob-dv.puffin")
    assert [blob["content"]["first_positions"] for blob in go["blobs"]] == [[0, 100, 200], [50, 150]]


def test_a_damaged_blob_is_listed_and_fails_the_command(cli):
    create(cli, {"id": range(10)})
    cli("update", TABLE, "y = id")
    root = blobs(cli)["icestitch-root-v1"]
    damaged = bytearray(root["file"].read_bytes())
    damaged[root["offset"] + root["bytes"] // 2] ^= 0xFF
    root["file"].write_bytes(damaged)
    result = cli.run("inspect", root["file"])
    assert result.returncode == 5 and "icestitch-root-v1" in result.stdout and "damage" in result.stdout


@pytest.mark.parametrize("text", ["", "id,x\n1,2\n"])
def test_another_kind_of_file_is_refused(cli, text):
    (cli.folder / "a.csv").write_text(text)
    assert "neither a Puffin file nor a Parquet file" in cli.fails("inspect", "a.csv")
    assert "not found" in cli.fails("inspect", "b.csv")
    assert "one file" in cli.fails("inspect", ".")


@pytest.mark.interop
def test_a_file_on_s3_is_described_from_its_ends(cli, s3, proxy, unique_name):
    create(cli, {"x": np.random.default_rng(0).random(500_000)})
    [file] = cli.catalog.glob("ml/t/data/*.parquet")
    key = f"{s3.bucket}/{unique_name}.parquet"
    with s3.filesystem().open_output_stream(key) as stream:
        stream.write(file.read_bytes())
    counter = proxy(s3.endpoint)
    settings = {**s3.properties, "s3.endpoint": counter.url}
    options = [f"--catalog-property={name}={value}" for name, value in settings.items()]
    assert report(cli, "inspect", f"s3://{key}", *options) == report(cli, "inspect", file)
    assert counter.traffic.bytes_received < file.stat().st_size / 10
