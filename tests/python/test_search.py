"""Vector search through the bindings."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import icestitch

VECTORS = np.random.default_rng(0).integers(-50, 50, (600, 8)).astype(np.float32)


@pytest.fixture
def points(catalog):
    return catalog.create_table("points", {"id": np.arange(600), "v": VECTORS}, key="id", rows_per_file=200)


def test_queries_come_in_any_form(points):
    two = VECTORS[[5, 9]]
    forms = [two, np.asfortranarray(two), two.astype(">f8"), two.astype(int).tolist(), list(two)]
    forms += [points.take([5, 9])["v"], pl.Series(two), pd.Series(list(two))]
    for queries in forms:
        hits = points.search("v", queries, k=1, columns="id")
        assert hits.to_pydict() == {"_query": [0, 1], "_distance": [0, 0], "id": [5, 9]}
    for query in (two[1], two[1].tolist(), pa.array(two[1]), points.take([9])["v"][0]):
        assert points.search("v", query, k=1)["id"].to_pylist() == [9]
    assert points.search("v", VECTORS[:0]).schema.names == ["_query", "_distance", "id", "v"]


def test_an_index_is_built_used_refreshed_and_dropped(points):
    build = points.create_index("v", metric="cosine", seed=1)
    assert (build.version, build.indexed, build.left_out) == (points.version, 600, 0)
    points.warm_index("v")
    unit = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    nearest = np.sort(1 - unit[:300] @ unit[::2].T)[:, :3].ravel()
    for options in ({"effort": 600}, {"exact": True}):
        hits = points.search("v", VECTORS[:300], k=3, where="id % 2 = 0", columns=[], **options)
        np.testing.assert_allclose(hits["_distance"], nearest, atol=1e-5)
    with pytest.warns(icestitch.TableWarning) as caught:
        points.search("v", VECTORS[0], metric="l2")
    assert caught[0].filename == __file__
    assert [step["method"] for step in points.explain_search("v", VECTORS[0], exact=True)["steps"]] == ["exact"]

    points.append({"id": [600], "v": VECTORS[:1]})
    assert [(index.metric, index.dimension, index.unindexed_rows) for index in points.indexes()] == [("cosine", 8, 1)]
    points.refresh_index("v")
    assert points.indexes()[0].unindexed_rows == 0
    points.drop_index("v")
    assert points.indexes() == []


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        ([1, 2], {}, r"(?=.*\b2\b).*\b8\b"),
        ([[0] * 8, [0] * 7], {}, "query 1 has 7 elements.*8"),
        ([[0] * 8, [np.nan] * 8], {}, "query 1"),
        (["a"] * 8, {}, "numbers"),
        ([], {}, "no elements"),
        (np.zeros((1, 1, 8)), {}, "shape"),
        (VECTORS[0], {"k": 0}, "at least 1"),
        (VECTORS[0], {"effort": 1.5}, "whole number"),
        (VECTORS[0], {"metric": "manhattan"}, "cosine"),
    ],
)
def test_a_wrong_query_is_explained(points, queries, options, message):
    with pytest.raises(icestitch.InputError, match=message):
        points.search("v", queries, **options)


def test_a_masked_element_of_a_query_is_not_used(catalog):
    table = catalog.create_table("masked", {"v": VECTORS[:2]})
    with pytest.raises(icestitch.InputError, match="masked"):
        table.search("v", np.ma.array(VECTORS[0], mask=[True] + [False] * 7))


@pytest.mark.parametrize("kind", [None, "vamana", "centroid"])
def test_a_greatest_distance_and_near_duplicates(catalog, kind):
    rng = np.random.default_rng(1)
    vectors = rng.standard_normal((3000, 16), dtype=np.float32)
    # Two pairs, and a crowd that is larger than a first search's k.
    vectors[[2900, 1]] = vectors[[5, 2000]] + 0.01
    vectors[100:160] = vectors[100] + 0.001 * rng.standard_normal((60, 16))
    table = catalog.create_table("t", {"id": np.arange(3000), "v": vectors}, key="id", rows_per_file=1000)
    if kind:
        table.create_index("v", kind=kind)
    table.delete("id = 101")
    table.append(pa.table({"id": [3000, 3001], "v": pa.array([vectors[7], None], table.schema.field("v").type)}))
    assert table.search("v", vectors[[5, 6]], max_distance=0.1)["id"].to_pylist() == [5, 2900, 6]

    crowd = [row for row in range(100, 160) if row != 101]
    expected = [(1, 2000), (5, 2900), (7, 3000), *itertools.combinations(crowd, 2)]
    pairs = table.near_duplicates("v", 0.1)
    assert pairs.column_names == ["_distance", "left_id", "right_id"]
    assert list(zip(pairs["left_id"].to_pylist(), pairs["right_id"].to_pylist(), strict=True)) == expected
    assert pairs["_distance"][:3].to_pylist() == pytest.approx([0.04, 0.04, 0], abs=1e-5)
    assert table.near_duplicates("v", 0.1, where="id > 4 AND id NOT BETWEEN 7 AND 200")["right_id"].to_pylist() == [
        2900
    ]
    assert len(table.near_duplicates("v", -1)) == 0
    with pytest.raises(icestitch.InputError, match="not NaN"):
        table.near_duplicates("v", float("nan"))


def test_near_duplicates_of_a_table_without_a_key_need_columns(catalog):
    table = catalog.create_table("t", {"name": ["a", "b", "c"], "v": [[0.0], [5.0], [0.5]]})
    with pytest.raises(icestitch.InputError, match="name the columns"):
        table.near_duplicates("v", 1)
    assert table.near_duplicates("v", 1, columns="name").to_pylist() == [
        {"_distance": 0.5, "left_name": "a", "right_name": "c"}
    ]


@pytest.mark.parametrize("kind", ["vamana", "centroid"])
def test_a_calibration_holds_for_other_queries_and_outlasts_a_refresh(catalog, kind):
    vectors = np.random.default_rng(2).standard_normal((8600, 24), dtype=np.float32)
    known, other = vectors[8000:8300], vectors[8300:]
    table = catalog.create_table("t", {"id": np.arange(8000), "v": vectors[:8000]})
    table.create_index("v", kind=kind)

    def recall():
        found, true = (
            table.search("v", other, exact=exact)["id"].to_numpy().reshape(-1, 10) for exact in (False, True)
        )
        return np.mean([np.isin(*pair).mean() for pair in zip(true, found, strict=True)])

    assert recall() >= 0.92
    assert table.calibrate("v", known, recall=0.6).recall >= 0.6
    lowered = table.indexes()[0].effort
    assert 0.6 <= recall() < 0.9
    assert table.calibrate("v", known, recall=0.995).recall >= 0.995
    raised = table.indexes()[0].effort
    assert raised > lowered and recall() >= 0.99
    table.append({"id": [8000], "v": other[:1] + 1})
    table.refresh()
    assert catalog.table("t").explain_search("v", other[0])["steps"][0]["effort"] == raised
    with pytest.raises(icestitch.InputError, match="up to 1"):
        table.calibrate("v", known, recall=95)
