"""Tests of what can happen between `retrain` runs: changed options, rollbacks, damage and misplaced outputs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import nli_spark
from nli_spark.registry.held_out import HoldOutRule
from nli_spark.text import names
from tests.helpers import assert_refused, catalog_of
from tests.registry.deliveries import FIRST, LABELS, MISLABELLED, SECOND, registry_state, serving_predictions


def serving_path(name=""):
    return Path("registry/versions", registry_state().serving, name)


def edit_json(path, change):
    record = json.loads(Path(path).read_bytes())
    change(record)
    Path(path).write_text(json.dumps(record))


@pytest.mark.scenario
def test_a_rejected_recipe_does_not_become_the_default(retrain):
    Path("poor.toml").write_text("[features.word-length]\nbins = 2")
    assert retrain(FIRST, "--recipe", "poor.toml")[0] == 3
    status, record = retrain(FIRST + SECOND)
    assert status == 0
    assert record["recipe"]["name"] == "bykh2012"


def test_a_corpus_whose_annotation_has_changed_is_trained_on_again(cli, tmp_path):
    def run(tag):
        lines = [
            f"# newdoc id = d{n}\n# l1 = {'AB'[n % 2]}\n1\tw{n}\t_\tX\t{[tag, 'NN'][n % 2]}\t_\t_\t_\t_\t_\n"
            for n in range(40)
        ]
        Path("corpus.conllu").write_text("\n".join(lines))
        return cli("retrain", "corpus.conllu", "--registry", "registry", "--recipe", "bykh2012", "--set", "stream=pos")

    assert "nothing was trained" not in run("VB")[1]
    assert "nothing was trained" in run("VB")[1]
    assert "nothing was trained" not in run("JJ")[1]
    assert len(registry_state().versions) == 2


@pytest.mark.scenario
def test_a_new_margin_reassesses_the_same_candidate_without_training(retrain):
    assert retrain(FIRST + MISLABELLED)[0] == 3
    status, record = retrain(FIRST + MISLABELLED, "--margin", "0.99")
    assert status == 0
    assert record["decision"] == "promoted"
    assert record["seconds"]["training"] == 0


@pytest.mark.scenario
def test_a_version_that_was_rolled_back_is_not_reported_as_promoted(retrain, cli):
    assert retrain(FIRST + SECOND)[0] == 0
    assert cli("rollback", "--registry", "registry")[0] == 0
    before = serving_predictions()
    for command in ("versions", "release"):
        assert cli(command, "--registry", "registry")[0] == 0
        status, record = retrain(FIRST + SECOND)
        assert status == 3
        assert record["decision"] == "rolled-back"
        assert serving_predictions() == before
    assert retrain(FIRST + SECOND, "--force")[0] == 0
    assert serving_predictions() != before


def test_an_l1_whose_authors_are_all_held_out_gets_a_warning(retrain):
    held_out_ids = np.array(sorted(essay["id"] for essay in SECOND))[HoldOutRule(0.15, True).mask(catalog_of(SECOND))]
    _, record = retrain(FIRST + [essay | {"l1": "Basque"} for essay in SECOND if essay["id"] in held_out_ids[:5]])
    assert any("Every author of the L1 'Basque' is held out" in warning for warning in record["warnings"])


@pytest.mark.scenario
def test_a_widened_margin_gets_a_warning_that_the_gate_is_weak(retrain):
    _, record = retrain(FIRST + MISLABELLED)
    narrowest = min(comparison["margin"] for comparison in record["comparisons"])
    assert any(f"of up to {100 * narrowest:.1f} points could be chance" in warning for warning in record["warnings"])


@pytest.mark.scenario
@pytest.mark.parametrize(
    "damaged", ["held-out.parquet", "held-out.parquet/part-00000.parquet", "held-out.json", "model/model.json"]
)
def test_damage_to_the_serving_version_is_reported_and_force_overrides_it(retrain, damaged):
    file = serving_path(damaged)
    if file.is_dir():
        shutil.rmtree(file)
    else:
        file.write_bytes(file.read_bytes()[:9])
    status, record = retrain(FIRST + SECOND)
    assert status == 3
    assert file.name in record["reasons"][0]
    assert "--force" in record["reasons"][0]
    assert retrain(FIRST + SECOND, "--force", "--recipe", "bykh2012")[0] == 0
    assert len(serving_predictions()) == 10


@pytest.mark.scenario
def test_restoring_a_missing_file_lets_the_same_candidate_be_promoted(retrain):
    serving_path("held-out.parquet").rename("aside")
    assert retrain(FIRST + SECOND)[0] == 3
    Path("aside").rename(serving_path("held-out.parquet"))
    assert retrain(FIRST + SECOND)[1]["decision"] == "promoted"


def test_force_repairs_a_damaged_serving_model_from_unchanged_data(retrain):
    before = serving_predictions()
    shutil.rmtree(serving_path("model"))
    assert retrain(FIRST, "--force")[0] == 0
    assert serving_predictions() == before


def test_commands_refuse_a_damaged_last_log_entry_until_rollback_names_a_version(retrain, cli, jsonl):
    version, before = registry_state().serving, serving_predictions()
    entry = Path("registry/log/00000001.json")
    entry.write_bytes(entry.read_bytes()[:-20])
    for job in (["predict", jsonl(FIRST), "--model"], ["retrain", jsonl(FIRST), "--registry"], ["prune", "--registry"]):
        assert_refused(cli(*job, "registry"), "00000001.json is empty or damaged", "rollback --to")
    assert cli("rollback", "--registry", "registry", "--to", version)[0] == 0
    assert registry_state().serving == version
    assert serving_predictions() == before


def test_retraining_works_without_hard_links(retrain, monkeypatch):
    def refuse(*_):
        raise PermissionError("this file system has no hard links")

    monkeypatch.setattr(os, "link", refuse)
    assert retrain(FIRST + SECOND)[0] == 0
    assert registry_state().number == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record["labels"].reverse(),
        lambda record: record["recipe"].update(mask_names=True),
        lambda record: record.update(format_version=1, labels=LABELS[::-1]),
    ],
)
def test_a_model_whose_labels_or_recipe_were_edited_is_refused(retrain, change):
    edit_json(serving_path("model/model.json"), change)
    with pytest.raises(nli_spark.InputError, match="is damaged: the labels"):
        serving_predictions()


def test_a_changed_list_of_masked_names_gets_a_warning(cli, jsonl, monkeypatch):
    assert cli("train", jsonl(FIRST), "--model", "model", "--recipe", "bykh2012", "--mask-names")[0] == 0
    assert "Babel" not in cli("predict", "corpus.jsonl", "--model", "model")[1]
    languages, places = names._gazetteer()
    monkeypatch.setattr(names, "_gazetteer", lambda: (languages, places | {"atlantis"}))
    assert "trained with the list of names from Babel" in cli("predict", "corpus.jsonl", "--model", "model")[1]


def test_train_and_other_jobs_do_not_write_into_a_registry(retrain, cli, jsonl):
    Path("current").symlink_to(serving_path("model"))
    for target in ("registry", serving_path("model"), "current", "registry/new"):
        assert_refused(cli("train", jsonl(FIRST), "--model", target, "--overwrite"), "is in the registry")
    assert_refused(cli("ngrams", jsonl(FIRST), "--out", serving_path(), "--overwrite"), "belongs to the registry")


def test_overwrite_does_not_delete_the_input_of_the_job(cli, jsonl):
    assert cli("annotate", jsonl(FIRST[:3]), "--out", "stored", "--conllu")[0] == 0
    for corpus in ("stored", "stored/corpus.conllu"):
        assert_refused(cli("annotate", corpus, "--out", "stored", "--overwrite"), "which this job reads")
    assert Path("stored/corpus.conllu").exists()
    assert cli("annotate", jsonl(FIRST[:3], "stored/mine.jsonl"), "--out", "stored", "--overwrite")[0] == 0


def test_changing_the_engine_trains_again(retrain):
    assert retrain(FIRST, "--engine", "liblinear")[1]["repeated"] is False
    assert retrain(FIRST, "--engine", "liblinear")[1]["repeated"] is True
