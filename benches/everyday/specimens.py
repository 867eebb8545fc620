"""The tables, each with the columns that play the parts in the work."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benches import datasets
from benches.tables.data import floats

SMALL_ROWS = 10_000


@dataclass(frozen=True)
class Specimen:
    """Every table has a rising key `id`."""

    rows: pa.Table
    integer: str
    amounts: list[str]
    texts: list[str]
    few_groups: str
    many_groups: str
    # A condition that a few rows in a hundred pass.
    condition: str

    def small(self) -> "Specimen":
        step = len(self.rows) // SMALL_ROWS
        rows = self.rows.take(np.arange(SMALL_ROWS) * step)
        return replace(self, rows=rows.set_column(0, "id", pa.array(np.arange(SMALL_ROWS))))


def line_items() -> Specimen:
    amounts = ["l_extendedprice", "l_discount", "l_quantity", "l_tax"]
    texts, condition = ["l_comment", "l_shipmode", "l_shipinstruct"], "l_shipmode = 'AIR' AND l_linenumber > 4"
    rows = datasets.load_table("line_items")
    return Specimen(rows, "l_linenumber", amounts, texts, "l_shipmode", "l_partkey", condition)


def text() -> Specimen:
    rows = datasets.load_table("passages")
    length = pc.utf8_length(rows["text"]).cast(pa.int64())
    rows = rows.append_column("length", length).append_column("first", pc.utf8_slice_codeunits(rows["text"], 0, 6))
    rows = rows.append_column("spacing", pc.divide(pc.count_substring(rows["text"], " ").cast(pa.float64()), length))
    rows = rows.append_column("topic", pc.utf8_slice_codeunits(rows["document"], 0, 2))
    return Specimen(rows, "length", ["spacing"], ["text", "document"], "topic", "first", "length > 600")


def events() -> Specimen:
    amounts, texts = ["arr_delay", "dep_delay"], ["tailnum", "dest", "origin", "carrier"]
    rows, condition = datasets.load_table("flights"), "origin = 'JFK' AND dep_delay > 60"
    return Specimen(rows, "distance", amounts, texts, "carrier", "tailnum", condition)


def wide() -> Specimen:
    rows = floats(1_000, 100_000)
    shop = np.random.default_rng(0).integers(5_000, size=len(rows))
    rows = rows.append_column("shop", [shop]).append_column("kind", pa.array(shop % 9).cast(pa.string()))
    return Specimen(rows, "shop", [f"c{number}" for number in range(100)], ["kind"], "kind", "shop", "c7 > 1.75")


SPECIMENS: dict[str, Callable[[], Specimen]] = {make.__name__: make for make in (line_items, text, events, wide)}
