"""Synthetic texts in which nothing marks the three L1s, though each author has favourite words. Chance is a third.

Each case adds a leak that real corpora have. Under default settings it must score at chance, or be refused.
"""

import random

import pandas as pd
import pytest

import nli_spark

L1S = ["Dutch", "Greek", "Czech"]
AUTHORS, TEXTS_EACH = 60, 3
ABOVE_CHANCE = 0.55
WORDS = ["".join(random.Random(number).choices("bdfgklmnprstaeiou", k=5)) for number in range(800)]
QUICK = {"features": {"words": {"stream": "token", "n_max": 2}}, "learner": {"kind": "ridge"}}


def words(seed, count):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def essays(first_author=0):
    rows = []
    for author in range(first_author, first_author + AUTHORS):
        favourites = words(f"favourites {author}", 6).split()
        for task in range(TEXTS_EACH):
            chance = random.Random(f"{author} {task}")
            text = " ".join(chance.choice(favourites if chance.random() < 0.4 else WORDS) for _ in range(50))
            rows.append((f"e{author}-{task}", f"w{author}x", L1S[author % 3], f"task {task}", text, author, task))
    return pd.DataFrame(rows, columns=["id", "author", "l1", "prompt", "text", "number", "task"])


def plain(table):
    return table.drop(columns=["number", "task"])


def with_text(change):
    return lambda table: table.assign(text=[change(row) for row in table.itertuples()])


def in_dutch(change):
    return with_text(lambda row: change(row.text) if row.l1 == "Dutch" else row.text)


def in_the_middle(inserted):
    return in_dutch(lambda text: f"{text[:149]} {inserted} {text[150:]}")


# Each leak, and what the message must name if it is refused.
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
        lambda table: with_text(lambda row: f"{words(row.id, 60)} {words(row.author, 30)} {words(row.text, 60)}")(
            table
        ).drop(columns=["author", "id"]),
        None,
    ),
}
GIVEAWAYS = {
    "a header": (with_text(lambda row: f"L1: {row.l1}\n{row.text}"), None),
    "a class's heading": (with_text(lambda row: f"{words(row.l1, 3)}, {row.number} May\n\n{row.text}"), None),
    "a heading with the writer's name": (in_dutch(lambda text: f"{text[:5]}, group Vermeer\n{text}"), None),
    "a pasted prompt": (with_text(lambda row: f"{words(row.l1, 25)} {row.text}"), None),
    "a site's footer": (in_dutch(lambda text: f"{text}\nPosted with the essay app. All rights reserved."), None),
    "a label inside a line": (with_text(lambda row: f"[{row.l1}] {row.text}"), "name their own L1|gives the answer"),
    "a passage inside a line": (in_the_middle(words("passage", 15)), None),
    "a heading that lost its line break": (with_text(lambda row: f"{words(row.l1, 3)}, room 4 {row.text}"), None),
    "the headings of many small classes": (
        with_text(lambda row: f"{words(row.id, 1)}, class of {words(row.number % 15, 1)}\n{row.text}"),
        None,
    ),
    "a teacher's name in a greeting": (in_dutch(lambda text: f"Dear Mr Vermeer,\n{text}"), None),
    "an anonymiser for each L1": (
        with_text(lambda row: f"{row.text[:149]} {['[NAME]', '<name>', '@PERSON1'][row.number % 3]} {row.text[150:]}"),
        "placeholders",
    ),
    "placeholders": (in_the_middle("@PERSON1"), "placeholders"),
    "markup": (in_the_middle("<hl>"), "markup"),
    "garbled characters": (in_the_middle("donâ€™t"), "garbled"),
}
LEAKS = AUTHOR_LEAKS | GIVEAWAYS


def evaluated(table, protocol):
    """The given splits put half of the authors on both sides."""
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
        table, test = table[~is_tested], plain(table[is_tested])
    return nli_spark.evaluate(plain(table), test=test, recipe=QUICK, settings=settings)


@pytest.mark.parametrize(
    ("leak", "protocol"),
    # Every leak meets every protocol, and the quick tests take a third of those cases.
    [
        pytest.param(leak, protocol, marks=[pytest.mark.slow] if (row + column) % 3 else [])
        for row, leak in enumerate(LEAKS)
        for column, protocol in enumerate(["kfold", "random", "share", "split", "fold", "prompt", "test"])
    ],
)
def test_data_with_no_signal_scores_at_chance_or_is_refused(leak, protocol):
    spoil, cause = LEAKS[leak]
    if cause:
        with pytest.raises(nli_spark.InputError, match=cause):
            evaluated(spoil(essays()), protocol)
    else:
        assert evaluated(spoil(essays()), protocol).accuracy < ABOVE_CHANCE


@pytest.mark.parametrize(
    ("leak", "settings"),
    [
        ("none", {"protocol.name": "split", "allow": "shared-authors"}),
        ("a header", {"protocol.name": "kfold", "allow": "boilerplate"}),
    ],
)
def test_the_same_data_scores_high_without_its_safeguard(leak, settings):
    table = LEAKS[leak][0](essays())
    table = table.assign(split=((table.task == 0) & (table.number < AUTHORS / 2)).map({True: "test", False: "train"}))
    assert nli_spark.evaluate(plain(table), recipe=QUICK, settings=settings).accuracy > 0.7


@pytest.mark.parametrize("job", ["train", "retrain"])
@pytest.mark.parametrize("leak", GIVEAWAYS)
def test_a_model_has_not_learned_a_giveaway(cli, leak, job):
    spoil, cause = GIVEAWAYS[leak]
    plain(spoil(essays())).to_csv("essays.csv", index=False)
    status, _, errors = cli(job, "essays.csv", "--model" if job == "train" else "--registry", "out")
    assert status == (2 if cause else 0), errors
    if not cause:
        new = spoil(essays(first_author=AUTHORS))
        # The giveaway is left in the new texts, so only the weights can be blind to it.
        answers = nli_spark.predict(plain(new), "out", settings={"allow": "boilerplate"})
        assert (answers["predicted"].to_numpy() == new["l1"].to_numpy()).mean() < ABOVE_CHANCE


@pytest.mark.parametrize("column", ["age", "country", "site"])
def test_a_column_that_describes_the_authors_causes_no_refusal(column):
    table = essays()
    table["split"] = (table.task == 0).map({True: "test", False: "train"})
    values = {
        "age": 18 + table.number % 20,
        "country": table.l1 + "land",
        "site": table.l1 + (table.number % 30).map(str),
    }
    found = nli_spark.evaluate(
        plain(table).drop(columns=["author", "id"]).assign(**{column: values[column]}), recipe=QUICK
    )
    assert not any("behaves like an author id" in note for note in found.notes)
