"""Tests of annotation with spaCy, including its cache and the checks on a pipeline."""

import json
from dataclasses import replace

import pytest
import spacy

import nli_spark
from benchmarks.tagging import tag_accuracy
from nli_spark.annotation import spacy_pipeline
from nli_spark.annotation.spacy_pipeline import DEFAULT_MODEL, _load, describe
from nli_spark.text.annotator import LAYERS
from nli_spark.text.conllu import Token, parse_conllu
from tests.helpers import ON_EXECUTORS, assert_refused, read_csv

TAGS = frozenset({"tags"})
SPANISH = (
    "Durante el verano pasado viajamos por muchos pueblos pequeños del norte, comimos platos típicos y conocimos "
    "gente muy amable que nos enseñó sus fiestas"
)


def annotate(text, layers=LAYERS, pretokenized=False):
    return parse_conllu(
        spacy_pipeline.annotate(replace(describe(DEFAULT_MODEL, pretokenized=pretokenized), layers=layers), [text])[0]
    )


def test_every_layer_is_annotated_and_whitespace_is_not_a_token():
    first, second = annotate("The  cats\nslept. They\twoke.")
    assert first == [
        Token("The", "the", "DET", "DT", "2", "det"),
        Token("cats", "cat", "NOUN", "NNS", "3", "nsubj"),
        Token("slept", "sleep", "VERB", "VBD", "0", "root", space_after=False),
        Token(".", ".", "PUNCT", ".", "3", "punct"),
    ]
    assert [token.head for token in second] == ["2", "0", "2"]


def test_pretokenized_text_keeps_its_token_and_sentence_boundaries():
    sentences = annotate("I don't know . You do\nwell-known", pretokenized=True)
    assert [[token.form for token in sentence] for sentence in sentences] == [
        ["I", "don't", "know", ".", "You", "do"],
        ["well-known"],
    ]


def test_only_the_needed_components_run_and_the_vocabulary_does_not_grow():
    nlp = _load(replace(describe(DEFAULT_MODEL, pretokenized=False), layers=TAGS))
    before = len(nlp.vocab.strings)
    annotate(" ".join(f"blorp{number}" for number in range(500)), TAGS)
    assert nlp.pipe_names == ["tok2vec", "tagger", "attribute_ruler"]
    assert len(nlp.vocab.strings) == before


@pytest.mark.scenario
def test_nothing_is_parsed_twice_and_an_interrupted_run_resumes(
    cli, jsonl, grammar_essays, tmp_path, monkeypatch, runner
):
    monkeypatch.setattr("nli_spark.annotation.annotating.CHARACTERS_PER_TASK", 100)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    corpus = jsonl([*grammar_essays, grammar_essays[0] | {"id": "copy"}, {"id": "blank", "text": ""}])
    assert "Annotated 13 texts" in cli("annotate", corpus, "--out", "one", "--cache", "cache", "--conllu", *runner)[1]
    assert "Annotated 0 texts" in cli("profile", corpus, "--out", "profile", "--cache", "cache")[1]

    rounds = list((tmp_path / "cache").rglob("_index.gz"))
    rounds[0].unlink()  # This simulates a run that died while writing this round.
    output = cli("annotate", corpus, "--out", "two", "--cache", "cache", "--conllu", *runner)[1]
    assert len(rounds) == 2
    assert any(f"Annotated {count} texts" in output for count in range(5, 9))
    assert (tmp_path / "one" / "corpus.conllu").read_text() == (tmp_path / "two" / "corpus.conllu").read_text()

    output = cli("evaluate", "one", "--stream", "pos", "--recipe", "bykh2012", "--out", "scores", "--cache", "empty")[1]
    assert "Annotated" not in output
    assert json.loads((tmp_path / "scores" / "results.json").read_bytes())["accuracy"] == 1


def test_a_model_predicts_with_its_own_annotator_wherever_it_runs(
    cli, spark, jsonl, grammar_essays, tmp_path, without_java
):
    assert cli("train", jsonl(grammar_essays), "--stream", "ocpos", "--recipe", "bykh2012", "--model", "model")[0] == 0
    new_rows = [{"id": "a", "text": "The kings danced slowly."}, {"id": "b", "text": "The queen will dance slowly."}]
    process = without_java(
        "-m", "nli_spark", "predict", jsonl(new_rows, "new.jsonl"), "--model", "model", "--out", "p.csv"
    )
    assert process.returncode == 0
    assert cli("predict", "new.jsonl", "--model", "model", "--out", "q.csv", *ON_EXECUTORS)[0] == 0
    assert [row["predicted"] for row in read_csv(tmp_path / "p.csv")] == ["past", "future"]
    assert read_csv(tmp_path / "q.csv") == read_csv(tmp_path / "p.csv")
    model = nli_spark.load_model(tmp_path / "model")
    assert [prediction.label for prediction in model.predict(row["text"] for row in new_rows)] == ["past", "future"]
    on_spark = nli_spark.predict(spark, spark.createDataFrame(new_rows), model)
    assert [row.predicted for row in on_spark.sort("id").collect()] == ["past", "future"]

    model_file = tmp_path / "model" / "model.json"
    model_file.write_text(model_file.read_text().replace("en_core_web_sm-3.8", "en_core_web_sm-3.1"))
    assert_refused(cli("predict", "new.jsonl", "--model", "model", "--out", "r.csv"), "sm-3.1.0", "sm-3.8.0")


def test_a_pipeline_that_is_missing_or_lacks_a_layer_is_refused_by_name(cli, jsonl, grammar_essays, tmp_path):
    spacy.blank("en").to_disk(tmp_path / "blank")
    for model, phrase in {"blank": "the annotation layer 'tags'", "xx_none": "spacy download xx_none"}.items():
        assert_refused(
            cli(
                "ngrams", jsonl(grammar_essays), "--stream", "pos", "--out", "out", "--set", f"annotator.model={model}"
            ),
            phrase,
        )


@pytest.mark.scenario
def test_a_sweep_uses_three_streams_for_english_and_only_words_for_another_language(cli, jsonl, essays, tmp_path):
    small = ["--max-n", "2", "--set", "protocol.splits=1"]
    spanish = jsonl([essay | {"text": f"{SPANISH} {essay['id']}"} for essay in essays], "es.jsonl")
    assert cli("sweep", jsonl(essays), "--out", "en", *small)[0] == 0
    assert "Only the stream 'word'" in cli("sweep", spanish, "--out", "es", *small)[1]
    streams = [{row["stream"] for row in read_csv(tmp_path / name / "results.csv")} for name in ("en", "es")]
    assert streams == [{"word", "pos", "ocpos"}, {"word"}]
    forced = ["ngrams", spanish, "--stream", "pos", "--out", "forced"]
    assert_refused(cli(*forced), "clearly not in the language", "allow=other-language")
    assert cli(*forced, "--set", "allow=other-language")[0] == 0


@pytest.mark.parametrize(
    ("treebank_name", "min_accuracy"), [("ud-english-ewt/en_ewt", 0.92), ("ud-english-eslspok/en_eslspok", 0.95)]
)
def test_penn_tags_are_accurate_on_a_real_treebank_with_gold_tokens(
    corpora, cli, tmp_path, treebank_name, min_accuracy
):
    gold = corpora / f"{treebank_name}-ud-test.conllu"
    settings = ["--set", "annotator.pretokenized=true", "--set", "annotate.layers=tags"]
    assert cli("annotate", gold, "--out", "out", "--conllu", *settings)[0] == 0
    assert min_accuracy <= tag_accuracy(gold, tmp_path / "out" / "corpus.conllu") < 1


def test_a_parser_of_another_scheme_is_refused_before_anything_is_parsed(cli, jsonl, grammar_essays, tmp_path):
    nlp = spacy.blank("de")
    nlp.add_pipe("tagger").add_label("NN")
    parser = nlp.add_pipe("parser")
    for label in ("sb", "oa", "nk", "mo"):
        parser.add_label(label)
    nlp.initialize()
    nlp.to_disk(tmp_path / "tiger")
    outcome = cli(
        "profile", jsonl(grammar_essays), "--out", "out", "--set", "annotator.model=./tiger", "--cache", "cache"
    )
    assert_refused(outcome, "unknown scheme")
    assert not (tmp_path / "cache").exists()
