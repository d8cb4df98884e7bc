"""Tests of `Strings`, the dictionary-encoded column type of the catalog."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.corpus.catalog import Catalog, factorize
from nli_spark.corpus.strings import Strings

names = st.text("aZé😀 ", max_size=2)
row_lists = st.lists(st.tuples(names, names, st.booleans()), max_size=12)


@given(row_lists)
def test_a_column_behaves_like_a_list_of_its_strings(rows):
    left, right = ([row[index] for row in rows] for index in (0, 1))
    is_left = np.array([row[2] for row in rows], bool)
    first, second = Strings.from_values(left), Strings.from_values(right)
    assert list(first) == [first[row] for row in range(len(rows))] == left
    assert first[is_left].tolist() == [name for name, _, kept in rows if kept]
    assert list(first.counts().items()) == sorted(Counter(filter(None, left)).items())
    assert (first == second).tolist() == [left_name == right_name for left_name, right_name, _ in rows]
    assert (first != "a").tolist() == [name != "a" for name in left]
    assert first.isin(right).tolist() == [name in right for name in left]
    assert first.where(is_left, second).tolist() == [
        left_name if kept else right_name for left_name, right_name, kept in rows
    ]
    assert Strings.concat_ws("/", first, second).tolist() == [
        f"{left_name}/{right_name}" for left_name, right_name, _ in rows
    ]
    assert Strings.concatenate([first, second]).tolist() == left + right
    assert first.to_arrow().to_pylist() == first.to_dictionary().to_pylist() == [name or None for name in left]
    in_order = sorted({row[:2] for row in rows})
    assert factorize(first, second).tolist() == [in_order.index(row[:2]) for row in rows]


def test_the_code_type_widens_with_the_number_of_distinct_strings():
    for count in (254, 255, 256, 70_000):
        values = [f"{number:06}" for number in range(count)]
        assert Strings.from_values(values).where(np.arange(count) > 0, "").tolist() == ["", *values[1:]]


def test_a_catalogs_labels_take_one_byte_per_text():
    catalog = Catalog({"l1": Strings.from_values(["German", "French"] * 5000)}).with_columns(source="corpus")
    assert [catalog[name].codes.nbytes for name in ("l1", "source")] == [10_000, 10_000]
