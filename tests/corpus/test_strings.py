from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.corpus.catalog import Catalog, factorize
from nli_spark.corpus.strings import Strings

names = st.text("aZé😀 ", max_size=2)
pairs = st.lists(st.tuples(names, names, st.booleans()), max_size=12)


@given(pairs)
def test_a_column_does_what_a_list_of_its_strings_does(rows):
    left, right = ([row[place] for row in rows] for place in (0, 1))
    is_left = np.array([row[2] for row in rows], bool)
    first, second = Strings.from_values(left), Strings.from_values(right)
    assert list(first) == [first[row] for row in range(len(rows))] == left
    assert first[is_left].tolist() == [name for name, _, kept in rows if kept]
    assert list(first.counts().items()) == sorted(Counter(filter(None, left)).items())
    assert (first == second).tolist() == [one == other for one, other, _ in rows]
    assert (first != "a").tolist() == [name != "a" for name in left]
    assert first.isin(right).tolist() == [name in right for name in left]
    assert first.where(is_left, second).tolist() == [one if kept else other for one, other, kept in rows]
    assert Strings.concat_ws("/", first, second).tolist() == [f"{one}/{other}" for one, other, _ in rows]
    assert Strings.concatenate([first, second]).tolist() == left + right
    assert first.to_arrow().to_pylist() == first.to_dictionary().to_pylist() == [name or None for name in left]
    in_order = sorted({row[:2] for row in rows})
    assert factorize(first, second).tolist() == [in_order.index(row[:2]) for row in rows]


def test_codes_widen_with_the_number_of_strings():
    for count in (254, 255, 256, 70_000):
        spelled = [f"{number:06}" for number in range(count)]
        assert Strings.from_values(spelled).where(np.arange(count) > 0, "").tolist() == ["", *spelled[1:]]


def test_a_catalogs_labels_take_a_byte_for_each_text():
    catalog = Catalog({"l1": Strings.from_values(["German", "French"] * 5000)}).with_columns(source="corpus")
    assert [catalog[name].codes.nbytes for name in ("l1", "source")] == [10_000, 10_000]
