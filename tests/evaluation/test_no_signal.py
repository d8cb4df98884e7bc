"""Tests that leaks do not inflate accuracy, on synthetic texts that carry no L1 signal.

Each author has favourite words, but nothing distinguishes the three L1s, so chance accuracy is one third. Each case
adds a leak that real corpora have. Under the default settings, it must score at chance or be refused.
"""

import random

import pandas as pd
import pytest

import nli_spark

pytestmark = pytest.mark.scenario

L1S = ["Dutch", "Greek", "Czech"]
AUTHORS, TEXTS_PER_AUTHOR = 60, 3
ABOVE_CHANCE = 0.55
WORDS = ["".join(random.Random(number).choices("bdfgklmnprstaeiou", k=5)) for number in range(800)]
QUICK_RECIPE = {"features": {"words": {"stream": "token", "n_max": 2}}, "learner": {"kind": "ridge"}}


def random_words(seed, count):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def no_signal_essays(first_author=0):
    rows = []
    for author in range(first_author, first_author + AUTHORS):
        favourites = random_words(f"favourites {author}", 6).split()
        for task in range(TEXTS_PER_AUTHOR):
            rng = random.Random(f"{author} {task}")
            text = " ".join(rng.choice(favourites if rng.random() < 0.4 else WORDS) for _ in range(50))
            rows.append((f"e{author}-{task}", f"w{author}x", L1S[author % 3], f"task {task}", text, author, task))
    return pd.DataFrame(rows, columns=["id", "author", "l1", "prompt", "text", "number", "task"])


def without_helper_columns(table):
    return table.drop(columns=["number", "task"])


def change_texts(change):
    return lambda table: table.assign(text=[change(row) for row in table.itertuples()])


def change_dutch_texts(change):
    return change_texts(lambda row: change(row.text) if row.l1 == "Dutch" else row.text)


def insert_into_dutch_texts(inserted):
    return change_dutch_texts(lambda text: f"{text[:149]} {inserted} {text[150:]}")


# Each case has a function that adds the leak, and a pattern for the error message if the data must be refused.
AUTHOR_LEAKS = {
    "none": (lambda table: table, None),
    "an author column by another name": (lambda table: table.rename(columns={"author": "learner_code"}), None),
    "ids that count within each L1, under another name": (
        lambda table: table.drop(columns="author").assign(learner_code=table.number // 3 + 1),
        None,
    ),
    "an author column that is mostly empty": (
        lambda table: table.assign(author=table.author.where(table.task == 1), participant_no=table.number),
        None,
    ),
    "an author column whose name says nothing": (lambda table: table.rename(columns={"author": "v3"}), None),
    "the author as a part of the id": (lambda table: table.drop(columns="author"), None),
    "a row for each sentence": (
        lambda table: table.rename(columns={"author": "doc_id"}).assign(sent_id=table.task).drop(columns="id"),
        None,
    ),
    "ids that lost their zeros": (
        lambda table: table.assign(author=[f"{row.number:0{1 + 2 * row.task}}" for row in table.itertuples()]),
        None,
    ),
    "ids in two letter cases": (
        lambda table: table.assign(author=table.author.where(table.task > 0, table.author.str.upper())),
        None,
    ),
    "ids in scientific notation": (
        lambda table: table.assign(author=[f"2.021{number % 7}E+11" for number in table.number]),
        "scientific notation",
    ),
    "a passage that each writer reuses": (
        lambda table: change_texts(
            lambda row: f"{random_words(row.id, 60)} {random_words(row.author, 30)} {random_words(row.text, 60)}"
        )(table).drop(columns=["author", "id"]),
        None,
    ),
}
LABEL_LEAKS = {
    "a header": (change_texts(lambda row: f"L1: {row.l1}\n{row.text}"), None),
    "a class's heading": (change_texts(lambda row: f"{random_words(row.l1, 3)}, {row.number} May\n\n{row.text}"), None),
    "a heading with the writer's name": (change_dutch_texts(lambda text: f"{text[:5]}, group Vermeer\n{text}"), None),
    "a pasted prompt": (change_texts(lambda row: f"{random_words(row.l1, 25)} {row.text}"), None),
    "a site's footer": (
        change_dutch_texts(lambda text: f"{text}\nPosted with the essay app. All rights reserved."),
        None,
    ),
    "a label inside a line": (change_texts(lambda row: f"[{row.l1}] {row.text}"), "name their own L1|gives the answer"),
    "a passage inside a line": (insert_into_dutch_texts(random_words("passage", 15)), None),
    "a heading that lost its line break": (
        change_texts(lambda row: f"{random_words(row.l1, 3)}, room 4 {row.text}"),
        None,
    ),
    "the headings of many small classes": (
        change_texts(lambda row: f"{random_words(row.id, 1)}, class of {random_words(row.number % 15, 1)}\n{row.text}"),
        None,
    ),
    "a teacher's name in a greeting": (change_dutch_texts(lambda text: f"Dear Mr Vermeer,\n{text}"), None),
    "an anonymiser for each L1": (
        change_texts(
            lambda row: f"{row.text[:149]} {['[NAME]', '<name>', '@PERSON1'][row.number % 3]} {row.text[150:]}"
        ),
        "placeholders",
    ),
    "placeholders": (insert_into_dutch_texts("@PERSON1"), "placeholders"),
    "markup": (insert_into_dutch_texts("<hl>"), "markup"),
    "a tag with a code for each L1": (
        change_texts(lambda row: f"<ICLE-{row.l1[:2].upper()}-{random_words(row.id, 1)}-{row.number}.1> {row.text}"),
        "markup.*differs between the L1s, and some of it is typical of 'Czech', 'Dutch'",
    ),
    "garbled characters": (insert_into_dutch_texts("donâ€™t"), "garbled"),
}
LEAKS = AUTHOR_LEAKS | LABEL_LEAKS


def evaluate_with_protocol(table, protocol):
    """Evaluate the table. Predefined splits put half of the authors in both the training and the test set."""
    is_shared = table.number < AUTHORS / 2
    is_tested = is_shared & (table.task == 0)
    settings, test = {"protocol.name": protocol}, None
    if protocol in ("random", "share"):
        settings["protocol.splits"] = 3
    if protocol == "random":
        settings |= {"protocol.train_size": 30, "protocol.test_size": 15}
    elif protocol == "split":
        table = table.assign(split=is_tested.map({True: "test", False: "train"}))
    elif protocol == "fold":
        table = table.assign(fold=(table.number // 3 + table.task * is_shared) % 4)
    elif protocol == "prompt":
        table = table.assign(prompt=[f"p{number}" for number in (table.number // 3 + table.task * is_shared) % 4])
    elif protocol == "test":
        table, test = table[~is_tested], without_helper_columns(table[is_tested])
    return nli_spark.evaluate(without_helper_columns(table), test=test, recipe=QUICK_RECIPE, settings=settings)


@pytest.mark.parametrize(
    ("leak", "protocol"),
    # Every leak is tested under every protocol. Two thirds of those cases are marked as slow.
    [
        pytest.param(leak, protocol, marks=[pytest.mark.slow] if (row + column) % 3 else [])
        for row, leak in enumerate(LEAKS)
        for column, protocol in enumerate(["kfold", "random", "share", "split", "fold", "prompt", "test"])
    ],
)
def test_data_with_no_signal_scores_at_chance_or_is_refused(leak, protocol):
    add_leak, error_pattern = LEAKS[leak]
    if error_pattern:
        with pytest.raises(nli_spark.InputError, match=error_pattern):
            evaluate_with_protocol(add_leak(no_signal_essays()), protocol)
    else:
        assert evaluate_with_protocol(add_leak(no_signal_essays()), protocol).accuracy < ABOVE_CHANCE


@pytest.mark.parametrize(
    ("leak", "settings"),
    [
        ("none", {"protocol.name": "split", "allow": "shared-authors"}),
        ("a header", {"protocol.name": "kfold", "allow": "boilerplate"}),
    ],
)
def test_the_same_data_scores_high_without_its_safeguard(leak, settings):
    table = LEAKS[leak][0](no_signal_essays())
    table = table.assign(split=((table.task == 0) & (table.number < AUTHORS / 2)).map({True: "test", False: "train"}))
    assert nli_spark.evaluate(without_helper_columns(table), recipe=QUICK_RECIPE, settings=settings).accuracy > 0.7


@pytest.mark.parametrize("job", ["train", "retrain"])
@pytest.mark.parametrize("leak", LABEL_LEAKS)
def test_a_model_does_not_learn_from_text_that_leaks_the_label(cli, leak, job):
    add_leak, error_pattern = LABEL_LEAKS[leak]
    without_helper_columns(add_leak(no_signal_essays())).to_csv("essays.csv", index=False)
    status, _, errors = cli(job, "essays.csv", "--model" if job == "train" else "--registry", "out")
    assert status == (2 if error_pattern else 0), errors
    if not error_pattern:
        new_essays = add_leak(no_signal_essays(first_author=AUTHORS))
        # The leak is not removed from the new texts, so accuracy is at chance only if the weights ignore it.
        predictions = nli_spark.predict(without_helper_columns(new_essays), "out", settings={"allow": "boilerplate"})
        assert (predictions["predicted"].to_numpy() == new_essays["l1"].to_numpy()).mean() < ABOVE_CHANCE


@pytest.mark.parametrize("column", ["age", "country", "site"])
def test_a_demographic_column_is_not_mistaken_for_an_author_id(column):
    table = no_signal_essays()
    table["split"] = (table.task == 0).map({True: "test", False: "train"})
    values = {
        "age": 18 + table.number % 20,
        "country": table.l1 + "land",
        "site": table.l1 + (table.number % 30).map(str),
    }
    result = nli_spark.evaluate(
        without_helper_columns(table).drop(columns=["author", "id"]).assign(**{column: values[column]}),
        recipe=QUICK_RECIPE,
    )
    assert not any("behaves like an author id" in note for note in result.notes)
