"""The evaluation plan: its splits, and the unit (text or author) that its scores count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from nli_spark.corpus.authors import author_names, author_numbers
from nli_spark.corpus.catalog import Catalog, firsts, in_order_of_appearance, numbered
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.strings import Strings
from nli_spark.evaluation.significance import LabelledPredictions
from nli_spark.evaluation.splits import Split
from nli_spark.models.systems import Problem
from nli_spark.models.training import problem


@dataclass(frozen=True)
class Plan:
    """The splits of an evaluation, over a catalog that holds only the documents they use.

    A case is the unit that gets one prediction: a text, or all the texts of an author, in one split that tests them.
    """

    protocol: str
    description: str
    catalog: Catalog
    splits: list[Split]
    unit: str = "text"  # or "author"

    @cached_property
    def labels(self) -> list[str]:
        return list(self.catalog.counts("l1"))

    @cached_property
    def targets(self) -> np.ndarray:
        """Return each document's L1 as an index into `labels`."""
        return self.catalog.numbers("l1")

    @cached_property
    def groups(self) -> np.ndarray:
        return independent_groups(self.catalog)

    @cached_property
    def units(self) -> np.ndarray:
        """Return a number for each document, shared by documents that get a single prediction together."""
        return author_numbers(self.catalog) if self.unit == "author" else np.arange(len(self.catalog))

    @property
    def test_set(self) -> str:
        """Return the name of the first test set, which in `evaluate` is the only one."""
        return next(iter(self.splits[0].tests))

    @cached_property
    def tested(self) -> np.ndarray:
        """Return the rows of the first test set, concatenated over the splits."""
        return np.concatenate([split.tests[self.test_set] for split in self.splits])

    @cached_property
    def trained(self) -> np.ndarray:
        """Return the rows that any split trains on. Anything else that an evaluation learns must use only these."""
        return np.unique(np.concatenate([split.train for split in self.splits]))

    def cases_in(self, split: Split) -> np.ndarray:
        """Return the case number, within the split, of each of its test rows."""
        return in_order_of_appearance(self.units[split.tests[self.test_set]])

    @cached_property
    def _cases_by_split(self) -> list[np.ndarray]:
        by_split = []
        for split in self.splits:
            rows, case_ids = split.tests[self.test_set], self.cases_in(split)
            case_l1_codes = numbered(case_ids, self.targets[rows])
            commonest_first = np.lexsort((-np.bincount(case_l1_codes)[case_l1_codes], case_ids))
            by_split.append(rows[commonest_first[firsts(case_ids[commonest_first])]])
        return by_split

    @cached_property
    def cases(self) -> np.ndarray:
        """Return a representative row for each case, concatenated over the splits.

        If an author's texts differ in L1, the row has the commonest one.
        """
        return np.concatenate(self._cases_by_split)

    @cached_property
    def split_of_case(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.splits)), list(map(len, self._cases_by_split)))

    @property
    def truth(self) -> np.ndarray:
        return self.targets[self.cases]

    @cached_property
    def described_cases(self) -> Catalog:
        """Return a catalog with one row per case, including its `split` and its number of `texts`.

        A case has a prompt or level only if all its texts share it.
        """
        split_names = Strings.of([split.name for split in self.splits])
        cases = self.catalog.take(self.cases).with_columns(split=split_names[self.split_of_case], texts=1)
        if self.unit == "text":
            return cases
        starts = self.split_of_case.searchsorted(np.arange(len(self.splits)))
        case_ids = np.concatenate(
            [start + self.cases_in(split) for start, split in zip(starts, self.splits, strict=True)]
        )
        tested = self.catalog.take(self.tested)
        uniform_columns = {
            name: cases[name].where(np.bincount(case_ids[firsts(numbered(case_ids, tested[name]))]) == 1, "")
            for name in ("prompt", "level")
        }
        lengths = np.bincount(case_ids, tested["length"]).astype(int)
        return cases.with_columns(
            id=author_names(cases), texts=np.bincount(case_ids), length=lengths, **uniform_columns
        )

    def answered(self, predictions: np.ndarray, test_set: str | None = None) -> LabelledPredictions:
        """Pair predictions with true labels and groups. `predictions` has one per case, or per row of `test_set`."""
        rows = np.concatenate([split.tests[test_set] for split in self.splits]) if test_set else self.cases
        return LabelledPredictions(self.targets[rows], predictions, self.groups[rows], len(self.labels))

    def commonest_trained(self, split: Split) -> int:
        """Return the index of the L1 with the most training texts, or authors if those are the unit."""
        return int(np.bincount(self.targets[split.train][firsts(self.units[split.train])]).argmax())

    def problems(self) -> list[Problem]:
        return [problem(self.catalog, split.train, split.tests) for split in self.splits]

    def assignments(self) -> pa.Table:
        """Return the rows of splits.csv."""
        tables = []
        for split in self.splits:
            for side, rows in {"train": split.train, **split.tests}.items():
                side_rows = Catalog({name: self.catalog[name][rows] for name in ("source", "id")})
                side_rows = side_rows.with_columns(split=split.name, side=side)
                tables.append(
                    pa.table({name: side_rows[name].to_dictionary() for name in ("split", "side", "source", "id")})
                )
        return pa.concat_tables(tables)
