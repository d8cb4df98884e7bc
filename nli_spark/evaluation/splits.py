"""The `Split` type and the generated splits, all of which keep each group of documents on one side."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nli_spark.corpus.catalog import as_mask, factorize, first_indices
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, quote_list

SAME_CORPUS = "same-corpus"
CROSS_CORPUS = "cross-corpus"


@dataclass(frozen=True)
class Split:
    """The training rows and the named test sets of one split, as ascending row numbers of the catalog."""

    name: str
    train: np.ndarray
    tests: dict[str, np.ndarray]

    @property
    def all_test_rows(self) -> np.ndarray:
        return np.concatenate(list(self.tests.values()))


def rows_in_any(row_sets: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Return the union of these sets of row numbers, in ascending order."""
    return np.flatnonzero(reduce(np.logical_or, (as_mask(rows, n_rows) for rows in row_sets))).astype(np.int32)


class TooFewEssays(InputError):
    """An L1 has too few essays or authors for the requested splits."""


class Sampler:
    """A generator of grouped random splits over the given rows of a catalog, which is ordered by id."""

    def __init__(self, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> None:
        self.rows, self.labels, self.groups, self.seed = rows, labels, groups, seed
        self.sizes = Counter(labels[rows])

    def fixed_size_splits(self, n_splits: int, train_size: int, test_size: int, *, fixed_test: bool) -> list[Split]:
        """Draw `n_splits` samples with fixed numbers of training and test essays per L1, as in the paper."""
        splits = []
        for number in range(1, n_splits + 1):
            test, rest = self._hold_out(dict.fromkeys(self.sizes, test_size), 0 if fixed_test else number, train_size)
            train = self._first_per_label(
                self._random_state(number, 1).permutation(rest), dict.fromkeys(self.sizes, train_size)
            )
            if small_labels := sorted(
                {*self._labels_with_fewer(train, train_size), *self._labels_with_fewer(test, test_size)}
            ):
                raise TooFewEssays(
                    f"Too few essays for {train_size} training and {test_size} test essays per L1, with no author in "
                    f"both sets: {self._format_sizes(small_labels)}. Lower protocol.train_size and protocol.test_size "
                    "with --set, leave L1s out with --labels, or use --protocol share."
                )
            splits.append(Split(str(number), train, {SAME_CORPUS: test}))
        return splits

    def proportional_splits(self, n_splits: int, test_share: float, *, fixed_test: bool) -> list[Split]:
        """Draw `n_splits` stratified splits that test about `test_share` of each L1 and train on the rest."""
        target_sizes = {label: max(1, round(size * test_share)) for label, size in self.sizes.items()}
        splits = []
        for number in range(1, n_splits + 1):
            _, train = self._hold_out(target_sizes, 0 if fixed_test else number, 1)
            test = np.setdiff1d(self.rows, train)
            if small_labels := self._labels_with_fewer(test, 1):
                raise self._too_few_authors(small_labels, "a training and a test set", 2)
            splits.append(Split(str(number), train, {SAME_CORPUS: test}))
        return splits

    def folds(self, n_folds: int) -> list[Split]:
        """Return stratified group folds."""
        from sklearn.model_selection import StratifiedGroupKFold

        labels, groups = self.labels[self.rows], self.groups[self.rows]
        targets = factorize(Strings.from_values(labels))
        n_authors = Counter(labels[first_indices(factorize(targets, groups))])
        if small_labels := sorted(label for label in self.sizes if n_authors[label] < n_folds):
            raise self._too_few_authors(small_labels, f"{n_folds} folds (protocol.folds)", n_folds)
        with warnings.catch_warnings(action="ignore"):
            folds = StratifiedGroupKFold(n_folds, shuffle=True, random_state=self.seed).split(targets, targets, groups)
            return [
                Split(str(number), self.rows[train], {SAME_CORPUS: self.rows[test]})
                for number, (train, test) in enumerate(folds, start=1)
                if len(test)
            ]

    def _hold_out(self, target_sizes: dict[str, int], draw: int, min_remaining: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw test rows by whole groups, and return them with the rows of all the groups that were not drawn.

        At least `min_remaining` rows of each L1 stay in the groups that were not drawn.
        """
        members = defaultdict(list)
        random = self._random_state(draw, 0)
        for row in self.rows:
            members[self.groups[row]].append(row)
        groups = list(members.values())
        held_out_counts: Counter[str] = Counter()
        held_out: list[int] = []
        for group in map(groups.__getitem__, random.permutation(len(groups))):
            group_counts = Counter(self.labels[group])
            is_needed = any(held_out_counts[label] < target_sizes[label] for label in group_counts)
            if is_needed and all(
                self.sizes[label] - held_out_counts[label] - group_counts[label] >= min_remaining
                for label in group_counts
            ):
                held_out_counts += group_counts
                held_out.extend(random.permutation(group))
        return self._first_per_label(np.array(held_out, int), target_sizes), np.setdiff1d(self.rows, held_out)

    def _first_per_label(self, rows: np.ndarray, target_sizes: dict[str, int]) -> np.ndarray:
        return np.sort(
            np.concatenate([rows[self.labels[rows] == label][:size] for label, size in target_sizes.items()])
        )

    def _random_state(self, draw: int, purpose: int) -> np.random.RandomState:
        # NumPy promises that this generator, unlike its newer ones, will never change its stream.
        return np.random.RandomState([self.seed, draw, purpose])

    def _labels_with_fewer(self, rows: np.ndarray, min_size: int) -> list[str]:
        counts = Counter(self.labels[rows])
        return sorted(label for label in self.sizes if counts[label] < min_size)

    def _format_sizes(self, labels: list[str]) -> str:
        return quote_list(f"{label} ({self.sizes[label]})" for label in labels)

    def _too_few_authors(self, labels: list[str], purpose: str, min_authors: int) -> TooFewEssays:
        return TooFewEssays(
            f"Too few essays for {purpose}: each L1 needs different texts by at least {min_authors} authors, which is "
            f"not the case for {self._format_sizes(labels)}. Add essays, or leave L1s out with --labels or --set "
            "filter.min_per_l1=N."
        )
