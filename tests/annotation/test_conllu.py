"""Tests of reading, storing and modelling the user's own CoNLL-U annotation."""

import json

import pytest

import nli_spark
from nli_spark.text.conllu import parse_conllu, sentence_text, to_pretokenized_text
from tests.helpers import assert_refused, read_csv

CONTRACTED = (
    "1-2\tdon't\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No\n1\tdo\tdo\tAUX\tVB\t_\t0\troot\t_\t_\n"
    "2\tn't\tnot\tPART\tRB\t_\t1\tadvmod\t_\t_\n2.1\tgo\tgo\tVERB\tVB\t_\t_\t_\t_\t_\n3\t!\t!\tPUNCT\t.\t_\t1\tpunct\t_\t_"
)


@pytest.fixture
def conllu_file(treebank, tmp_path):
    documents = (
        f"# newdoc id = d{number}\n# L1 = {'xy'[number % 2]}\n# author = a{number}\n"
        + f"{treebank[number % 2]}\n\n" * (1 + number)
        for number in range(12)
    )
    (tmp_path / "parsed.conllu").write_bytes(
        ("\ufeff# about the file\n" + "".join(documents)).replace("\n", "\r\n").encode()
    )
    return "parsed.conllu"


def test_the_text_uses_multiword_tokens_and_the_parse_uses_their_words():
    assert sentence_text(CONTRACTED) == "don't!"
    assert to_pretokenized_text(CONTRACTED) == "do n't !"
    assert [token.head for token in parse_conllu(CONTRACTED)[0]] == ["0", "1", "1"]


def test_a_users_own_parse_is_evaluated_without_an_annotator(cli, conllu_file, tmp_path):
    assert cli("evaluate", conllu_file, "--stream", "ocpos", "--recipe", "bykh2012", "--out", "out")[0] == 0
    assert json.loads((tmp_path / "out" / "run.json").read_bytes())["annotator"]["kind"] == "conllu"
    assert [row["predicted"] == row["l1"] for row in read_csv(tmp_path / "out" / "predictions.csv")] == [True] * 12


def test_conllu_is_unchanged_by_storing_and_exporting(cli, conllu_file, tmp_path):
    assert cli("annotate", conllu_file, "--out", "one", "--conllu")[0] == 0
    assert cli("annotate", "one/corpus.conllu", "--out", "two", "--conllu")[0] == 0
    first, second = ((tmp_path / name / "corpus.conllu").read_text() for name in ("one", "two"))
    assert first == second
    assert sorted(parse_conllu(first)) == sorted(parse_conllu((tmp_path / conllu_file).read_text()))
    fingerprints = [
        json.loads(cli("inspect", path, "--json")[1])["fingerprint"]
        for path in (conllu_file, "one", "two/corpus.conllu")
    ]
    assert len(set(fingerprints)) == 1


def test_a_model_trained_on_user_conllu_explains_why_it_cannot_score_plain_text(cli, conllu_file, tmp_path):
    assert cli("train", conllu_file, "--stream", "pos", "--recipe", "bykh2012", "--model", "model")[0] == 0
    assert cli("predict", conllu_file, "--model", "model", "--out", "p.csv")[0] == 0
    (tmp_path / "plain.txt").write_text("The cats sleep.")
    assert_refused(cli("predict", "plain.txt", "--model", "model", "--out", "q.csv"), "CoNLL-U from that parser")
    with pytest.raises(nli_spark.InputError, match="CoNLL-U"):
        nli_spark.load_model(tmp_path / "model").predict(["The cats sleep."])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t", " ", "line 1 is not a CoNLL-U word line"),
        ("\t2\tdet", "\t9\tdet", "line 1 has the head '9'"),
        ("\n\n", "\n", "line 5 should be word 5"),
    ],
)
def test_invalid_conllu_is_refused_with_the_line_number(cli, treebank, tmp_path, old, new, message):
    (tmp_path / "bad.conllu").write_text("\n\n".join(treebank).replace(old, new))
    assert_refused(cli("inspect", "bad.conllu"), "bad.conllu", message)


def test_a_stored_corpus_that_is_newer_or_incomplete_is_refused(cli, conllu_file, tmp_path):
    cli("annotate", conllu_file, "--out", "stored")
    next((tmp_path / "stored").rglob("part-*.parquet")).unlink()
    assert_refused(cli("inspect", "stored"), "incomplete or damaged")
    (tmp_path / "stored" / "annotated.json").write_text('{"format_version": 2}')
    assert_refused(cli("inspect", "stored"), "version 2", "Upgrade")
