"""Tests of `retrain`, its gate and its held-out set, and end-to-end tests of the other registry commands."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import nli_spark
from nli_spark.registry.gate import GroundTruth
from nli_spark.registry.held_out import HoldOutRule
from tests.helpers import assert_refused, catalog_of
from tests.registry.deliveries import FIRST, LABELS, MISLABELLED, SECOND, registry_state, serving_predictions


def test_reordered_data_trains_nothing_and_keeps_the_recipe_of_the_registry(retrain):
    status, record = retrain(FIRST[::-1])
    assert status == 0
    assert record["repeated"] is True
    assert record["recipe"]["name"] == "bykh2012"
    assert len(registry_state().versions) == 1


@pytest.mark.scenario
def test_a_mislabelled_delivery_is_rejected_on_every_retry_until_it_is_forced(retrain):
    before = serving_predictions()
    status, record = retrain(FIRST + MISLABELLED)
    today, frozen = (comparison["candidate_macro_f1"] - comparison["macro_f1"] for comparison in record["comparisons"])
    assert status == 3
    assert record["decision"] == "rejected"
    assert today > 0 > frozen  # Today's held-out labels are wrong as well.
    status, record = retrain(FIRST + MISLABELLED)
    assert status == 3
    assert record["repeated"] is True
    assert serving_predictions() == before
    status, record = retrain(FIRST + MISLABELLED, "--force")
    assert status == 0
    assert record["decision"] == "forced"
    assert record["seconds"]["training"] == 0
    assert serving_predictions() != before


@pytest.mark.scenario
def test_a_good_delivery_is_promoted_and_a_rollback_blocks_promotion_until_release(retrain, cli):
    before = serving_predictions()
    status, record = retrain(FIRST + SECOND)
    assert status == 0
    assert record["data"]["documents"] == len(FIRST + SECOND)
    assert record["drift"]["features"]["after"] == nli_spark.load_model("registry").record["features"]
    assert serving_predictions() != before

    assert cli("rollback", "--registry", "registry")[0] == 0
    assert serving_predictions() == before
    status, record = retrain(FIRST + SECOND[1:], "--force")
    assert status == 3
    assert record["decision"] == "held"
    assert serving_predictions() == before

    assert cli("release", "--registry", "registry")[0] == 0
    status, record = retrain(FIRST + SECOND[1:])
    assert status == 0
    assert record["decision"] == "promoted"
    assert record["seconds"]["training"] == 0
    assert json.loads(cli("versions", "--registry", "registry", "--json")[1])["serving"] == record["version"]


def test_a_version_that_lost_an_l1_is_rejected_and_prune_deletes_only_that_version(retrain, cli):
    before = serving_predictions()
    status, record = retrain([essay for essay in FIRST if essay["l1"] != LABELS[0]], "--margin", "0.9")
    assert status == 3
    assert record["reasons"] == [f"It was not trained on the L1 {LABELS[0]!r}, which the serving version knows."]
    assert "Deleted 1 version." in cli("prune", "--registry", "registry", "--keep", "0")[1]
    assert [path.name for path in Path("registry/versions").iterdir()] == [registry_state().serving]
    assert serving_predictions() == before


@pytest.mark.scenario
def test_small_losses_cannot_add_up_over_several_versions(retrain):
    def mislabelled(share):
        rng = random.Random(0)
        is_held_out = HoldOutRule(0.15, True).mask(catalog_of(FIRST))
        rows = zip(sorted(FIRST, key=lambda essay: essay["id"]), is_held_out, strict=True)
        return [essay | {"l1": LABELS[0]} if rng.random() < share and not held else essay for essay, held in rows]

    first, second = (retrain(mislabelled(share), "--margin", "0.45")[1] for share in (0.3, 0.55))
    losses = {row["against"]: row["macro_f1"] - row["candidate_macro_f1"] for row in second["comparisons"]}
    assert first["decision"] == "promoted"
    assert second["decision"] == "rejected"
    assert losses["serving"] < 0.45 < losses["benchmark"]


def test_duplicates_and_near_duplicates_of_held_out_texts_are_not_trained_on(retrain):
    by_id = sorted(FIRST, key=lambda essay: essay["id"])
    is_held_out = HoldOutRule(0.15, True).mask(catalog_of(FIRST))
    copied, edited, removed = (by_id[row] for row in np.flatnonzero(is_held_out)[:3])
    author = by_id[is_held_out.argmin()]["author"]
    texts = [copied["text"].upper(), f"A new start. {edited['text']}", removed["text"]]
    copies = [copied | {"id": f"copy-{number}", "author": author, "text": text} for number, text in enumerate(texts)]
    _, record = retrain([essay for essay in FIRST if essay is not removed] + copies)
    assert record["dropped"]["copy or near copy of a held-out text"] == 3
    assert record["trained_on"]["documents"] == (~is_held_out).sum()


def test_a_failed_run_leaves_a_record_and_changes_nothing(retrain):
    before = registry_state()
    status, record = retrain(FIRST + SECOND, "--held-out", "0.3")
    assert status == 2
    assert record["decision"] == "failed"
    assert registry_state().replace(number=before.number) == before
    assert "created with --held-out 0.15" in record["reasons"][0]


def test_a_folder_that_is_not_a_registry_or_has_a_newer_format_is_refused(retrain, cli, jsonl):
    assert_refused(cli("retrain", jsonl(FIRST), "--registry", "."), "is not a registry")
    assert_refused(cli("versions", "--registry", "absent"), "There is no registry")
    Path("registry/registry.json").write_text('{"format_version": 2}')
    assert_refused(cli("predict", jsonl(FIRST), "--model", "registry", "--out", "a.csv"), "Upgrade")


@pytest.mark.spark
def test_a_registry_works_at_a_hadoop_uri(cli, jsonl):
    uri = "viewfs://test/data/registry"
    assert cli("retrain", jsonl(FIRST), "--registry", uri, "--recipe", "bykh2012")[0] == 0
    assert "nothing was trained" in cli("retrain", jsonl(FIRST), "--registry", uri)[1]
    assert cli("predict", jsonl(FIRST[:2]), "--model", uri, "--out", "a.csv")[0] == 0


def test_the_choice_of_held_out_authors_never_changes():
    catalog = catalog_of([{"id": f"{number:04}", "author": f"author {number}"} for number in range(2000)])
    is_held_out = HoldOutRule(0.15, True).mask(catalog)
    respelled = catalog_of([{"id": f"{number:04}", "author": f"AUTHOR {number:05}"} for number in range(2000)])
    assert HoldOutRule(0.15, True).mask(respelled).tolist() == is_held_out.tolist()
    assert HoldOutRule(0.15, False).mask(catalog).tolist() == is_held_out.tolist()
    assert is_held_out.mean() == pytest.approx(0.15, abs=0.02)
    assert np.flatnonzero(is_held_out)[:5].tolist() == [5, 6, 11, 24, 30]


def test_the_margin_widens_only_when_the_held_out_set_is_small():
    def margin(size):
        truth = np.array(["A", "B"] * (size // 2))
        ground_truth = GroundTruth.from_catalog(
            catalog_of([{"id": f"{row:05}", "l1": label} for row, label in enumerate(truth)])
        )
        return ground_truth.margin(np.where(np.arange(size) % 10 < 2, "other", truth), truth, 0.02)

    assert margin(20) > 0.05
    assert margin(4000) == 0.02


def test_texts_with_a_placeholder_author_are_held_out_individually(cli, jsonl):
    # The hash of this name falls into the held-out share.
    rows = [essay | {"author": "deleted"} for essay in FIRST]
    assert HoldOutRule(0.15, True).mask(catalog_of(rows)).all()
    assert cli("retrain", jsonl(rows), "--registry", "registry", "--recipe", "bykh2012")[0] == 0
    assert 0.75 < nli_spark.load_model("registry").record["data"]["documents"] / len(rows) < 0.95
