"""The evaluation plan: its splits, and the unit (text or author) that its scores count."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from nli_spark.corpus.authors import author_names, factorize_authors
from nli_spark.corpus.catalog import Catalog, factorize, first_indices, renumber_by_appearance
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.strings import Strings
from nli_spark.evaluation.significance import LabelledPredictions
from nli_spark.evaluation.splits import Split, rows_in_any
from nli_spark.models.systems import Target, TrainTestSplit
from nli_spark.models.training import make_train_test_split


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
    target: Target | None = None  # the unlabelled texts that every fit adapts to, which follow the catalog's rows

    def testing_only(self, is_tested: np.ndarray) -> "Plan":
        """Return the plan with only the test rows in this mask, and without the splits that then have none."""
        splits = (
            replace(split, tests={name: rows[is_tested[rows]] for name, rows in split.tests.items()})
            for split in self.splits
        )
        return replace(self, splits=[split for split in splits if len(split.tests[self.test_set])])

    @cached_property
    def labels(self) -> list[str]:
        return list(self.catalog.counts("l1"))

    @cached_property
    def targets(self) -> np.ndarray:
        """Return each document's L1 as an index into `labels`."""
        return self.catalog.codes("l1").astype(np.int32)

    @cached_property
    def groups(self) -> np.ndarray:
        return independent_groups(self.catalog).astype(np.int32)

    @cached_property
    def unit_ids(self) -> np.ndarray:
        """Return a number for each document, shared by documents that get a single prediction together."""
        return factorize_authors(self.catalog) if self.unit == "author" else np.arange(len(self.catalog))

    @property
    def test_set(self) -> str:
        """Return the name of the first test set, which in `evaluate` is the only one."""
        return next(iter(self.splits[0].tests))

    @cached_property
    def test_rows(self) -> np.ndarray:
        """Return the rows of the first test set, concatenated over the splits."""
        return np.concatenate([split.tests[self.test_set] for split in self.splits])

    @cached_property
    def train_rows(self) -> np.ndarray:
        """Return the rows that any split trains on. Anything else that an evaluation learns must use only these."""
        return rows_in_any([split.train for split in self.splits], len(self.catalog))

    def case_ids(self, split: Split) -> np.ndarray:
        """Return the case number, within the split, of each of its test rows."""
        return renumber_by_appearance(self.unit_ids[split.tests[self.test_set]])

    @cached_property
    def _cases_by_split(self) -> list[np.ndarray]:
        by_split = []
        for split in self.splits:
            rows, case_ids = split.tests[self.test_set], self.case_ids(split)
            case_l1_codes = factorize(case_ids, self.targets[rows])
            commonest_first = np.lexsort((-np.bincount(case_l1_codes)[case_l1_codes], case_ids))
            by_split.append(rows[commonest_first[first_indices(case_ids[commonest_first])]])
        return by_split

    @cached_property
    def case_rows(self) -> np.ndarray:
        """Return a representative row for each case, concatenated over the splits.

        If an author's texts differ in L1, the row has the commonest one.
        """
        return np.concatenate(self._cases_by_split)

    @cached_property
    def split_of_case(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.splits)), list(map(len, self._cases_by_split)))

    @property
    def truth(self) -> np.ndarray:
        return self.targets[self.case_rows]

    @cached_property
    def case_catalog(self) -> Catalog:
        """Return a catalog with one row per case, including its `split` and its number of `texts`.

        A case has a prompt or level only if all its texts share it.
        """
        split_names = Strings.from_values([split.name for split in self.splits])
        cases = self.catalog.take(self.case_rows).with_columns(split=split_names[self.split_of_case], texts=1)
        if self.unit == "text":
            return cases
        starts = self.split_of_case.searchsorted(np.arange(len(self.splits)))
        case_ids = np.concatenate(
            [start + self.case_ids(split) for start, split in zip(starts, self.splits, strict=True)]
        )
        tested = self.catalog.take(self.test_rows)
        uniform_columns = {
            name: cases[name].where(np.bincount(case_ids[first_indices(factorize(case_ids, tested[name]))]) == 1, "")
            for name in ("prompt", "level")
        }
        lengths = np.bincount(case_ids, tested["length"]).astype(int)
        return cases.with_columns(
            id=author_names(cases), texts=np.bincount(case_ids), length=lengths, **uniform_columns
        )

    def labelled_predictions(self, predictions: np.ndarray, test_set: str | None = None) -> LabelledPredictions:
        """Pair predictions with true labels and groups. `predictions` has one per case, or per row of `test_set`."""
        rows = np.concatenate([split.tests[test_set] for split in self.splits]) if test_set else self.case_rows
        return LabelledPredictions(self.targets[rows], predictions, self.groups[rows], len(self.labels))

    def majority_class(self, split: Split) -> int:
        """Return the index of the L1 with the most training texts, or authors if those are the unit."""
        return int(np.bincount(self.targets[split.train][first_indices(self.unit_ids[split.train])]).argmax())

    def problems(self) -> list[TrainTestSplit]:
        problems = (make_train_test_split(self.catalog, split.train, split.tests) for split in self.splits)
        return [replace(problem, target=self.target) for problem in problems]

    def assignments(self) -> pa.Table:
        """Return the rows of splits.csv."""
        tables, ids = [], self.catalog["id"].to_dictionary()
        for split in self.splits:
            for side, rows in {"train": split.train, **split.tests}.items():
                documents = self.catalog.take(rows).with_columns(split=split.name, side=side)
                columns = {name: documents[name].to_dictionary() for name in ("split", "side", "source")}
                tables.append(pa.table(columns | {"id": ids.take(rows)}))
        return pa.concat_tables(tables)
