"""Helper functions and assertions that the tests share."""

import csv
import json
from collections import defaultdict
from hashlib import sha1
from pathlib import Path

import numpy as np
import pytest

from nli_spark.commands.configuring import configure, unused_setting_warnings
from nli_spark.commands.job import load_job
from nli_spark.commands.run import open_run
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.pairs import SECOND_TEXT_COLUMNS
from nli_spark.corpus.strings import Strings
from nli_spark.features.matrix import Matrix, SparsePart
from nli_spark.models.learners import LEARNERS
from nli_spark.models.learners.solution import Examples
from nli_spark.storage.locations import local_location

SMALL_LANGUAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ON_EXECUTORS = ["--runner", "spark", "--set", "read.driver_mb=0"]
HERE_AND_ON_EXECUTORS = [False, pytest.param(True, marks=pytest.mark.spark)]


def configured(job, overrides=None, study=None):
    return configure(load_job(job), overrides or {}, study and str(study), local_location)


def warnings_of(job, overrides):
    return list(unused_setting_warnings(load_job(job), configured(job, overrides)))


def running(job, overrides):
    return open_run(load_job(job), overrides)


def brute_force(documents, min_df=2, max_n=None):
    """Return each recurring n-gram's occurrences as (document, position), ordered by length and then by tokens."""
    occurrences = defaultdict(list)
    for doc, tokens in enumerate(documents):
        for start in range(len(tokens)):
            for end in range(start + 1, min(len(tokens), start + (max_n or len(tokens))) + 1):
                occurrences[tuple(tokens[start:end])].append((doc, start))
    recurring = [gram for gram in occurrences if len({doc for doc, _ in occurrences[gram]}) >= min_df]
    return {gram: occurrences[gram] for gram in sorted(recurring, key=lambda gram: (len(gram), gram))}


def catalog_of(rows):
    """Build a catalog from dicts that have an `id` and any other fields.

    Every text is treated as long, and by default no two texts are duplicates.
    """
    rows = sorted(rows, key=lambda row: (row.get("is_test", False), row["id"]))
    names = [
        "id",
        "l1",
        "author",
        "prompt",
        "level",
        "split",
        "fold",
        *(f"second_{name}" for name in SECOND_TEXT_COLUMNS),
    ]
    columns = {name: Strings.from_values([row.get(name, "") for row in rows]) for name in names}
    is_test = np.array([row.get("is_test", False) for row in rows])
    digests = Strings.from_values([sha1(row.get("text", row["id"]).encode()).hexdigest() for row in rows])
    return Catalog(columns).with_columns(
        is_test=is_test,
        person=columns["author"],
        author_id=columns["author"],
        source=Strings.from_values(np.where(is_test, "test", "corpus")),
        digest=digests,
        digest_as_read=digests,
        duplicate_cluster=digests,
    )


def learner_of(kind, **keys):
    return LEARNERS[kind](kind=kind, **keys)


def as_matrix(features):
    return Matrix([SparsePart(features)])


def solved(features, targets, learner, groups=None):
    return learner.fit_or_constant(
        Examples(as_matrix(features), targets, np.arange(len(targets)) if groups is None else groups), 0
    )


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def json_lines(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def assert_same_answers(found, expected, tolerance=1e-5):
    """Assert that two JSON Lines files hold the same predictions. The first may have extra columns."""
    for actual_row, expected_row in zip(json_lines(found), json_lines(expected), strict=True):
        assert {key: actual_row[key] for key in expected_row} == pytest.approx(expected_row, abs=tolerance)


def assert_refused(outcome, *phrases):
    """Assert that a command exited with status 2 and printed one error line that contains every phrase."""
    status, _, errors = outcome
    assert status == 2, outcome
    lines = [line for line in errors.splitlines() if not line.startswith("[")]
    assert len(lines) == 1, errors
    for phrase in phrases:
        assert phrase in lines[0]
