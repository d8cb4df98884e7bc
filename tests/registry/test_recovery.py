"""What goes wrong between scheduled runs: other options, rollbacks, damage, and outputs in the wrong place."""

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
from tests.registry.deliveries import FIRST, LABELS, MISLABELLED, SECOND, answers, state


def serving(name=""):
    return Path("registry/versions", state().serving, name)


def edit(path, change):
    record = json.loads(Path(path).read_bytes())
    change(record)
    Path(path).write_text(json.dumps(record))


def test_a_rejected_recipe_does_not_become_the_default(retrain):
    Path("poor.toml").write_text("[features.word-length]\nbins = 2")
    assert retrain(FIRST, "--recipe", "poor.toml")[0] == 3
    status, record = retrain(FIRST + SECOND)
    assert (status, record["recipe"]["name"]) == (0, "bykh2012")


def test_another_annotation_is_other_data(cli, tmp_path):
    def run(tag):
        lines = [
            f"# newdoc id = d{n}\n# l1 = {'AB'[n % 2]}\n1\tw{n}\t_\tX\t{[tag, 'NN'][n % 2]}\t_\t_\t_\t_\t_\n"
            for n in range(40)
        ]
        Path("corpus.conllu").write_text("\n".join(lines))
        return cli("retrain", "corpus.conllu", "--registry", "registry", "--recipe", "bykh2012", "--set", "stream=pos")

    assert ["nothing was trained" in run(tag)[1] for tag in ("VB", "VB", "JJ")] == [False, True, False]
    assert len(state().versions) == 2


def test_another_margin_judges_the_same_candidate_again(retrain):
    assert retrain(FIRST + MISLABELLED)[0] == 3
    status, record = retrain(FIRST + MISLABELLED, "--margin", "0.99")
    assert (status, record["decision"], record["seconds"]["training"]) == (0, "promoted", 0)


def test_a_version_that_was_rolled_back_is_not_reported_as_promoted(retrain, cli):
    assert retrain(FIRST + SECOND)[0] == cli("rollback", "--registry", "registry")[0] == 0
    before = answers()
    for command in ("versions", "release"):
        assert cli(command, "--registry", "registry")[0] == 0
        status, record = retrain(FIRST + SECOND)
        assert (status, record["decision"], answers()) == (3, "rolled-back", before)
    assert retrain(FIRST + SECOND, "--force")[0] == 0
    assert answers() != before


def test_an_l1_whose_authors_are_all_held_out_is_named(retrain):
    held = np.array(sorted(one["id"] for one in SECOND))[HoldOutRule(0.15, True).mask(catalog_of(SECOND))]
    _, record = retrain(FIRST + [one | {"l1": "Basque"} for one in SECOND if one["id"] in held[:5]])
    assert any("Every author of the L1 'Basque' is held out" in warning for warning in record["warnings"])


def test_a_gate_whose_margin_has_widened_says_that_it_is_weak(retrain):
    _, record = retrain(FIRST + MISLABELLED)
    narrowest = min(one["margin"] for one in record["comparisons"])
    assert any(f"a loss of up to {100 * narrowest:.1f} points passes" in warning for warning in record["warnings"])


@pytest.mark.parametrize(
    "damaged", ["held-out.parquet", "held-out.parquet/part-00000.parquet", "held-out.json", "model/model.json"]
)
def test_damage_to_the_serving_version_is_named_and_force_gets_past_it(retrain, damaged):
    file = serving(damaged)
    shutil.rmtree(file) if file.is_dir() else file.write_bytes(file.read_bytes()[:9])
    status, record = retrain(FIRST + SECOND)
    assert (status, file.name in record["reasons"][0], "--force" in record["reasons"][0]) == (3, True, True)
    assert retrain(FIRST + SECOND, "--force", "--recipe", "bykh2012")[0] == 0
    assert len(answers()) == 10


def test_a_restored_file_lets_the_same_candidate_be_judged(retrain):
    serving("held-out.parquet").rename("aside")
    assert retrain(FIRST + SECOND)[0] == 3
    Path("aside").rename(serving("held-out.parquet"))
    assert retrain(FIRST + SECOND)[1]["decision"] == "promoted"


def test_unchanged_data_mends_a_damaged_serving_model_with_force(retrain):
    before = answers()
    shutil.rmtree(serving("model"))
    assert (retrain(FIRST, "--force")[0], answers()) == (0, before)


def test_a_registry_needs_no_hard_links(retrain, monkeypatch):
    def refuse(*_):
        raise PermissionError("this file system has no hard links")

    monkeypatch.setattr(os, "link", refuse)
    assert (retrain(FIRST + SECOND)[0], state().number) == (0, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record["labels"].reverse(),
        lambda record: record["recipe"].update(mask_names=True),
        lambda record: record.update(format_version=1, labels=LABELS[::-1]),
    ],
)
def test_a_model_whose_labels_or_recipe_were_edited_is_refused(retrain, change):
    edit(serving("model/model.json"), change)
    with pytest.raises(nli_spark.InputError, match="is damaged: the labels"):
        answers()


def test_another_list_of_names_is_warned_of(cli, jsonl, monkeypatch):
    assert cli("train", jsonl(FIRST), "--model", "model", "--recipe", "bykh2012", "--mask-names")[0] == 0
    assert "Babel" not in cli("predict", "corpus.jsonl", "--model", "model")[1]
    languages, places = names._gazetteer()
    monkeypatch.setattr(names, "_gazetteer", lambda: (languages, places | {"atlantis"}))
    assert "masks names with the list of Babel" in cli("predict", "corpus.jsonl", "--model", "model")[1]


def test_train_and_other_jobs_do_not_write_into_a_registry(retrain, cli, jsonl):
    Path("current").symlink_to(serving("model"))
    for target in ("registry", serving("model"), "current", "registry/new"):
        assert_refused(cli("train", jsonl(FIRST), "--model", target, "--overwrite"), "is in the registry")
    assert_refused(cli("ngrams", jsonl(FIRST), "--out", serving(), "--overwrite"), "belongs to the registry")


def test_overwrite_does_not_delete_what_the_job_reads(cli, jsonl):
    assert cli("annotate", jsonl(FIRST[:3]), "--out", "stored", "--conllu")[0] == 0
    for corpus in ("stored", "stored/corpus.conllu"):
        assert_refused(cli("annotate", corpus, "--out", "stored", "--overwrite"), "which this job reads")
    assert Path("stored/corpus.conllu").exists()
    assert cli("annotate", jsonl(FIRST[:3], "stored/mine.jsonl"), "--out", "stored", "--overwrite")[0] == 0


def test_another_engine_trains_again(retrain):
    assert retrain(FIRST, "--engine", "liblinear")[1]["repeated"] is False
    assert retrain(FIRST, "--engine", "liblinear")[1]["repeated"] is True
