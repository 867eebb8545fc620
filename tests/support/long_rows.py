"""Rows like those of an ordinary long table, with each width of integer that the writer packs in its own way."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def long_rows(count: int) -> pa.Table:
    random = np.random.default_rng(0)

    def numbers(low, high, kind=np.int64, nulls=0.05):
        return pa.array(random.integers(low, high, count).astype(kind), mask=random.random(count) < nulls)

    def cents(high, kind):
        return pc.multiply(numbers(0, high).cast(pa.decimal128(19)), pa.scalar(0.01).cast(pa.decimal128(2, 2))).cast(
            kind
        )

    columns = {
        "id": np.arange(count),
        "small": numbers(0, 8, np.int32),
        "shop": numbers(0, 60_000),
        "signed": numbers(-(2**20), 2**20, nulls=0),
        "stamp": numbers(2**50, 2**50 + 2**31, nulls=0),
        "count": numbers(0, 2**23, np.int32, nulls=0),
        "price": cents(10**7, pa.decimal128(15, 2)),
        "wide": cents(10**9, pa.decimal128(30, 2)),
        "day": numbers(18_000, 19_000, np.int32).cast(pa.date32()),
        "real": pc.divide(numbers(-999, 999).cast(pa.float64()), 8),
        "mode": pa.array(["AIR", "RAIL", "REG AIR", "", "a mode with a long name"]).take(numbers(0, 5)),
        "note": pc.binary_join_element_wise("note", numbers(0, 10**9).cast(pa.string()), " "),
    }
    return pa.table(columns)
