"""A broad filter on a large table is tried on a search's candidates, and not on every row."""

import numpy as np
import pytest

import icestitch

ROWS, FILES = 30_000, 300
VECTORS = (np.random.default_rng(0).standard_normal((ROWS + 50, 6)) @ np.eye(6, 16)).astype(np.float32)
IDS = np.arange(len(VECTORS))
QUERY = np.full(16, 0.3, np.float32)


def rows(ids):
    return {"id": ids, "bucket": ids % 100, "emb": VECTORS[ids]}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """The index lacks the last 50 rows, and holds some that are deleted."""
    folder = tmp_path_factory.mktemp("warehouse")
    table = icestitch.connect(folder).create_table("ml.t", rows(IDS[:ROWS]), rows_per_file=ROWS // FILES)
    table.create_index("emb", kind="centroid")
    table.append(rows(IDS[ROWS:]))
    table.delete("id % 7 = 0")
    return folder


@pytest.fixture
def table(place):
    return icestitch.connect(place).table("ml.t")


def assert_nearest(table, query, where, passes):
    passing = IDS[passes & (IDS % 7 != 0)]
    truth = passing[np.argsort(np.linalg.norm(VECTORS[passing] - query, axis=1))[:10]]
    found = table.search("emb", query, where=where, columns=["id"])["id"].to_numpy()
    assert len(found) == len(truth) and np.isin(found, passing).all() and np.isin(found, truth).sum() >= len(truth) - 1


def test_it_opens_few_files(table):
    # The first search of a version reads its deletes.
    table.search("emb", -QUERY, columns=[])
    report = table.explain_search("emb", QUERY, where="bucket < 50", columns=[])
    assert report["filtered_candidates"] and report["rows"] == 10 and report["files"] < FILES / 3


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("bucket < 50", IDS % 100 < 50),
        ("bucket % 10 = 3", IDS % 10 == 3),
        ("id >= 15000 AND bucket % 2 = 1", (IDS >= 15000) & (IDS % 2 == 1)),
        ("id % 5000 = 1", IDS % 5000 == 1),
        ("id % 2 = 2", IDS < 0),
        ("emb[1] < -1", VECTORS[:, 0] < -1),
    ],
)
def test_the_nearest_rows_that_pass_are_found_wherever_they_lie(table, where, passes):
    for query in [QUERY, *VECTORS[-20:]]:
        assert_nearest(table, query, where, passes)


def test_a_filter_that_keeps_coming_gets_one_pass(table):
    late = [table.explain_search("emb", query, where="bucket < 50")["filtered_candidates"] for query in VECTORS[:30]]
    assert late[0] and not late[-1] and late == sorted(late, reverse=True)


def test_an_error_in_the_filter_is_still_an_error(table):
    with pytest.raises(icestitch.InputError, match="zero"):
        table.search("emb", QUERY, where="1 / (bucket % 2) > 0")
