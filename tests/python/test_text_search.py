"""Keyword search ranks as the textbook's BM25 does, whatever state its index is in."""

import math
import random
import re
from collections import Counter

import numpy as np
import pytest

import icestitch

WORDS = [f"w{number}" for number in range(300)]


def passage(pick):
    words = pick.choices(WORDS, [1 / rank for rank in range(1, 301)], k=pick.choice([0, 3, 8, 20, 90]))
    return pick.choice([" ", ", ", "-"]).join(words).upper() if pick.random() < 0.95 else None


def passages(pick, ids):
    return {"id": list(ids), "body": [passage(pick) for _ in ids]}


def reference(table, clauses, needs=any):
    """The score of each row that matches. A clause is a list of words that stand side by side."""
    rows = {row["id"]: re.findall(r"\w+", (row["body"] or "").lower()) for row in table.scan().to_arrow().to_pylist()}
    rows = {key: words for key, words in rows.items() if words}
    mean = sum(map(len, rows.values())) / len(rows)
    having = Counter(word for words in rows.values() for word in set(words))
    rarity = [
        sum(math.log(1 + (len(rows) - having[w] + 0.5) / (having[w] + 0.5)) for w in clause) for clause in clauses
    ]
    scores = {}
    for key, words in rows.items():
        times = [sum(words[at : at + len(clause)] == clause for at in range(len(words))) for clause in clauses]
        if needs(times):
            norm = 1.2 * (0.25 + 0.75 * len(words) / mean)
            scores[key] = sum(idf * n * 2.2 / (n + norm) for idf, n in zip(rarity, times, strict=True))
    return scores


def assert_ranks_right(table, pick, queries=6):
    for _ in range(queries):
        match, k = pick.choice(["any", "any", "all", "phrase"]), pick.choice([1, 10, 2000])
        words = pick.choices(WORDS, k=pick.randrange(4)) if match == "any" else pick.choices(WORDS[:5], k=1)
        words.append(pick.choice(WORDS[:8]))
        clauses = [words] if match == "phrase" else [[word] for word in words]
        scores, every = reference(table, clauses, all if match == "all" else any), pick.choice([1, 7])
        where = f"id % {every} = 0" if every > 1 else None
        hits = table.search_text("body", " ".join(words), k, where, ["id"], match=match).to_pydict()
        best = sorted((score for key, score in scores.items() if key % every == 0), reverse=True)[:k]
        assert hits["_score"] == pytest.approx(best, rel=1e-5), (words, match)
        assert hits["_score"] == pytest.approx([scores[key] for key in hits["id"]], rel=1e-5)
        assert len(set(hits["id"])) == len(best) and all(key % every == 0 for key in hits["id"])


@pytest.mark.parametrize("seed", range(3))
def test_a_random_history_keeps_the_scores_of_the_whole_table(catalog, seed):
    pick = random.Random(seed)
    table = catalog.create_table("ml.t", passages(pick, range(600)), key="id", rows_per_file=250)
    assert_ranks_right(table, pick)
    table.create_index("body", kind="text")
    versions = [table.version]
    steps = [
        lambda n: table.append(passages(pick, range(1000 * n, 1000 * n + 70))),
        lambda n: table.delete(f"id % 17 = {n}"),
        lambda n: table.upsert(passages(pick, pick.sample(range(600), 30))),
        lambda n: table.update({"body": "concat(body, ' w7')"}, where=f"id % 29 = {n} AND id < 250"),
        lambda n: table.refresh(),
        lambda n: table.optimize(),
        lambda n: table.publish(),
    ]
    for number, step in enumerate(pick.sample(steps * 2, 14), 1):
        step(number)
        versions.append(table.version)
        assert_ranks_right(table, pick, 3)
    assert_ranks_right(table.at(pick.choice(versions)), pick)
    table.refresh()
    [index] = table.indexes()
    assert (index.kind, index.metric, index.rows, index.unindexed_rows) == ("text", None, table.count(), 0)
    table.verify()


def test_a_refresh_indexes_only_the_new_rows(catalog):
    pick = random.Random(0)
    table = catalog.create_table("ml.t", passages(pick, range(20_000)))
    built = table.create_index("body", kind="text")
    table.append(passages(pick, range(20_000, 20_100)))
    assert table.indexes()[0].unindexed_rows == 100
    assert 0 < table.refresh_index("body").bytes_written < built.bytes_written / 10


@pytest.fixture
def coats(catalog):
    texts = ["A wool coat", "coat of WOOL", "wool-free coat AND hat", "Ein Mantel, ΟΔΟΣ", "東京都の羊毛", None]
    vectors = np.array([[0, 1], [1, 0], [0, 5], [1, 0.1], [9, 9], [8, 8]], np.float32)
    table = catalog.create_table("shop.coats", {"id": range(6), "body": texts, "emb": vectors})
    table.create_index("body", kind="text")
    return table


@pytest.mark.parametrize(
    ("text", "match", "ids"),
    [
        ("wool coat", "phrase", [0]),
        ('-wool "hat', "any", [2, 0, 1]),
        ("body:hat AND", "any", [2]),
        ("*", "any", []),
        ("", "all", []),
        ('"wool coat" hat', "syntax", [0, 2]),
        ("+coat -hat", "syntax", [0, 1]),
        ("-hat", "syntax", []),
        ("οδος", "any", [3]),
        ("京都", "phrase", [4]),
    ],
)
def test_words_are_syntax_only_on_request(coats, text, match, ids):
    assert sorted(coats.search_text("body", text, match=match)["id"].to_pylist()) == sorted(ids)


def test_a_vector_is_fused_by_rank(coats, cli):
    hits = coats.search_text("body", "wool", k=3, where="id <> 0", columns="id", vector=("emb", [1, 0]))
    assert hits["id"].to_pylist() == [1, 2, 3]
    assert hits["_score"].to_pylist() == pytest.approx([2 / 61, 1 / 62 + 1 / 63, 1 / 62])
    assert "coat of WOOL" in cli("search-text", "shop.coats", "body", "wool", "-k", 1, "--vector", "emb", "1,0").stdout


def test_a_damaged_index_changes_no_result(catalog, warehouse):
    table = catalog.create_table("ml.t", passages(random.Random(0), range(5000)))
    table.create_index("body", kind="text")
    expected = table.search_text("body", "w3 w40")
    path = max(warehouse.rglob("icestitch-puffin/*"), key=lambda path: path.stat().st_size)
    stored = bytearray(path.read_bytes())
    stored[2000:-4000:1000] = bytes(byte ^ 1 for byte in stored[2000:-4000:1000])
    path.write_bytes(stored)
    table = icestitch.connect(warehouse).table("ml.t")
    with pytest.warns(icestitch.TableWarning, match="text index"):
        assert table.search_text("body", "w3 w40") == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.create_index("id", kind="text"), "column of text"),
        (lambda t: t.search_text("emb", "a"), "column of text"),
        (lambda t: t.search_text("body", '"a', match="syntax"), "never closes"),
        (lambda t: t.search_text("body", "a " * 2000), "more than 1024 words"),
        (lambda t: t.search_text("body", "a", vector=("emb", [[1, 0], [0, 1]])), "one vector"),
        (lambda t: t.search_text("body", "a", vector=("emb", [1, 0, 0])), "3"),
    ],
)
def test_mistakes_are_named(coats, call, message):
    with pytest.raises(icestitch.InputError, match=message):
        call(coats)
