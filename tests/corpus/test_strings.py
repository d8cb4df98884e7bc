"""Tests of `Strings`, the dictionary-encoded column type of the catalog."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.corpus.catalog import Catalog, factorize, first_indices, renumber_by_appearance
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


@given(st.lists(st.integers(-3, 40), max_size=30))
def test_small_and_large_codes_are_numbered_as_a_sort_would_number_them(values):
    for scale in (1, 10**12):
        codes = np.array(values, int) * scale
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        assert (factorize(codes).tolist(), first_indices(codes).tolist()) == (inverse.tolist(), first.tolist())
        assert renumber_by_appearance(codes).tolist() == [list(dict.fromkeys(values)).index(code) for code in values]


def test_a_selection_of_a_selection_has_the_right_rows_whichever_columns_were_read_between():
    catalog = Catalog({"l1": Strings.from_values(list("abcdef")), "length": np.arange(6)}).with_columns(is_test=True)
    first = catalog.take(np.array([5, 3, 1, 0]))
    assert first["length"].tolist() == [5, 3, 1, 0]
    second = first.with_columns(rank=np.arange(4)).take(np.array([False, True, True, False]))
    assert [second[name].tolist() for name in ("l1", "length", "rank", "is_test")] == [
        ["d", "b"],
        [3, 1],
        [1, 2],
        [True] * 2,
    ]
