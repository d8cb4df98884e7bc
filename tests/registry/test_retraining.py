import json
import random
from pathlib import Path

import numpy as np
import pytest

import nli_spark
from nli_spark.registry.gate import GroundTruth
from nli_spark.registry.held_out import HoldOutRule
from nli_spark.registry.store import Registry
from nli_spark.storage.locations import LocalLocation
from tests.helpers import assert_refused, catalog_of
from tests.registry.deliveries import FIRST, LABELS, MISLABELLED, SECOND, answers, state


def test_unchanged_data_in_another_order_trains_nothing_with_the_registrys_recipe(retrain):
    status, record = retrain(FIRST[::-1])
    assert (status, record["repeated"], record["recipe"]["name"], len(state().versions)) == (0, True, "bykh2012", 1)


def test_a_large_mislabelled_delivery_is_rejected_on_a_retry_too_until_it_is_forced(retrain):
    before = answers()
    status, record = retrain(FIRST + MISLABELLED)
    today, frozen = (one["candidate_macro_f1"] - one["macro_f1"] for one in record["comparisons"])
    assert (status, record["decision"]) == (3, "rejected")
    assert today > 0 > frozen  # today's answer key is corrupt as well
    status, record = retrain(FIRST + MISLABELLED)
    assert (status, record["repeated"], answers()) == (3, True, before)
    status, record = retrain(FIRST + MISLABELLED, "--force")
    assert (status, record["decision"], record["seconds"]["training"]) == (0, "forced", 0)
    assert answers() != before


def test_a_good_delivery_is_promoted_and_a_rollback_restores_and_holds(retrain, cli):
    before = answers()
    status, record = retrain(FIRST + SECOND)
    assert (status, record["data"]["documents"]) == (0, len(FIRST + SECOND))
    assert record["drift"]["features"]["after"] == nli_spark.load_model("registry").record["features"]
    assert answers() != before

    assert cli("rollback", "--registry", "registry")[0] == 0
    assert answers() == before
    status, record = retrain(FIRST + SECOND[1:], "--force")
    assert (status, record["decision"], answers()) == (3, "held", before)

    assert cli("release", "--registry", "registry")[0] == 0
    status, record = retrain(FIRST + SECOND[1:])
    assert (status, record["decision"], record["seconds"]["training"]) == (0, "promoted", 0)
    assert json.loads(cli("versions", "--registry", "registry", "--json")[1])["serving"] == record["version"]


def test_a_lost_l1_is_not_promoted_and_pruning_spares_the_serving_version(retrain, cli):
    before = answers()
    status, record = retrain([essay for essay in FIRST if essay["l1"] != LABELS[0]], "--margin", "0.9")
    assert (status, record["reasons"]) == (3, [f"It has lost the L1 {LABELS[0]!r}."])
    for name in ("20200101-000000-dead00", "29990101-000000-going0"):
        Path("registry/versions", name).mkdir()
    assert "Deleted 1 version." in cli("prune", "--registry", "registry", "--keep", "0")[1]
    assert sorted(path.name for path in Path("registry/versions").iterdir()) == [
        state().serving,
        "29990101-000000-going0",
    ]
    assert answers() == before
    assert_refused(cli("rollback", "--registry", "registry"), "No version that served before")
    assert_refused(cli("rollback", "--registry", "registry", "--to", record["version"]), "There is no version")


def test_small_losses_cannot_add_up(retrain):
    def spoiled(share):
        order = random.Random(0)
        kept = HoldOutRule(0.15, True).mask(catalog_of(FIRST))
        rows = zip(sorted(FIRST, key=lambda essay: essay["id"]), kept, strict=True)
        return [one | {"l1": LABELS[0]} if order.random() < share and not held else one for one, held in rows]

    first, second = (retrain(spoiled(share), "--margin", "0.45")[1] for share in (0.3, 0.55))
    losses = {one["against"]: one["macro_f1"] - one["candidate_macro_f1"] for one in second["comparisons"]}
    assert (first["decision"], second["decision"]) == ("promoted", "rejected")
    assert losses["serving"] < 0.45 < losses["benchmark"]


def test_copies_and_near_copies_of_held_out_texts_are_not_trained_on(retrain):
    by_id = sorted(FIRST, key=lambda essay: essay["id"])
    held = HoldOutRule(0.15, True).mask(catalog_of(FIRST))
    (one, two, gone), author = [by_id[row] for row in np.flatnonzero(held)[:3]], by_id[held.argmin()]["author"]
    texts = [one["text"].upper(), f"A new start. {two['text']}", gone["text"]]
    copies = [one | {"id": f"copy-{number}", "author": author, "text": text} for number, text in enumerate(texts)]
    _, record = retrain([essay for essay in FIRST if essay is not gone] + copies)
    assert record["dropped"]["copy or near copy of a held-out text"] == 3
    assert record["trained_on"]["documents"] == (~held).sum()


def test_a_failed_run_leaves_a_record_and_changes_nothing(retrain):
    before = state()
    status, record = retrain(FIRST + SECOND, "--held-out", "0.3")
    assert (status, record["decision"], state().replace(number=before.number)) == (2, "failed", before)
    assert "holds out 0.15" in record["reasons"][0]


def test_of_two_rivals_only_one_writes_the_next_entry(retrain):
    registry, seen = Registry(LocalLocation(Path("registry"))), state()
    assert [registry.append(seen.replace(hold=hold), {}) for hold in (True, False)] == [True, False]
    assert state().hold


def test_a_folder_that_is_no_registry_or_a_newer_one_is_refused(retrain, cli, jsonl):
    assert_refused(cli("retrain", jsonl(FIRST), "--registry", "."), "is no registry")
    assert_refused(cli("versions", "--registry", "absent"), "There is no registry")
    Path("registry/registry.json").write_text('{"format_version": 2}')
    assert_refused(cli("predict", jsonl(FIRST), "--model", "registry", "--out", "a.csv"), "Upgrade")


@pytest.mark.spark
def test_a_registry_works_at_a_hadoop_uri(cli, jsonl):
    where = "viewfs://test/data/registry"
    assert cli("retrain", jsonl(FIRST), "--registry", where, "--recipe", "bykh2012")[0] == 0
    assert "nothing was trained" in cli("retrain", jsonl(FIRST), "--registry", where)[1]
    assert cli("predict", jsonl(FIRST[:2]), "--model", where, "--out", "a.csv")[0] == 0


def test_the_held_out_authors_are_fixed_for_good():
    catalog = catalog_of([{"id": f"{number:04}", "author": f"author {number}"} for number in range(2000)])
    held = HoldOutRule(0.15, True).mask(catalog)
    respelled = catalog_of([{"id": f"{number:04}", "author": f"AUTHOR {number:05}"} for number in range(2000)])
    assert (
        HoldOutRule(0.15, True).mask(respelled).tolist()
        == HoldOutRule(0.15, False).mask(catalog).tolist()
        == held.tolist()
    )
    assert held.mean() == pytest.approx(0.15, abs=0.02)
    assert np.flatnonzero(held)[:5].tolist() == [5, 6, 11, 24, 30]


def test_the_margin_widens_only_for_a_set_that_is_too_small_to_tell():
    def margin(size):
        truth = np.array(["A", "B"] * (size // 2))
        key = GroundTruth.from_catalog(
            catalog_of([{"id": f"{row:05}", "l1": label} for row, label in enumerate(truth)])
        )
        return key.margin(np.where(np.arange(size) % 10 < 2, "other", truth), truth, 0.02)

    assert margin(20) > 0.05
    assert margin(4000) == 0.02


def test_texts_whose_author_is_a_stand_in_are_held_out_one_by_one(cli, jsonl):
    # The hash of this name falls into the held-out share.
    rows = [essay | {"author": "deleted"} for essay in FIRST]
    assert HoldOutRule(0.15, True).mask(catalog_of(rows)).all()
    assert cli("retrain", jsonl(rows), "--registry", "registry", "--recipe", "bykh2012")[0] == 0
    assert 0.75 < nli_spark.load_model("registry").record["data"]["documents"] / len(rows) < 0.95
