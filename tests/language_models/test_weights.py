"""Tests of finding, verifying and safely loading the weights of a pretrained model."""

import json
import shutil
import subprocess
import sys
from fnmatch import fnmatch

import pytest

import nli_spark
from nli_spark import InputError
from nli_spark.language_models import weights
from nli_spark.language_models.reader import TextEmbedder, assigned_gpu
from tests.helpers import SMALL_LANGUAGE_MODEL


@pytest.fixture
def model_copy(pretrained, tmp_path):
    return shutil.copytree(pretrained.folder(), tmp_path / "copy of it")


def update_config(folder, **keys):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | keys))


def test_a_model_records_its_weights_and_can_load_them_from_another_folder(trained, pretrained, model_copy, few_essays):
    model, folder = trained
    (record,) = json.loads((folder / "model.json").read_text())["language_models"].values()
    assert record == {
        "name": pretrained.name,
        "revision": pretrained.folder().name,
        "sha256": pretrained.sha256,
        "layer": 4,
    }
    texts = [few_essays[0]["text"]]
    assert nli_spark.load_model(folder, language_model=model_copy).predict(texts) == model.predict(texts)


def test_different_weights_are_refused_with_both_model_names(trained, model_copy):
    with (model_copy / "model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\1\2\3\4")
    with pytest.raises(
        InputError, match=r"trained with sentence-transformers/all-MiniLM-L6-v2 .*copy of it .*other weights"
    ):
        nli_spark.load_model(trained[1], language_model=model_copy)


def test_pickled_weights_are_not_loaded(model_copy):
    (model_copy / "model.safetensors").rename(model_copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="no weights in the safetensors format"):
        weights.find_pretrained(str(model_copy))


def test_a_repositorys_code_is_not_run(model_copy, tmp_path):
    (model_copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    update_config(model_copy, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    with pytest.raises(InputError, match="cannot be run"):
        TextEmbedder(weights.find_pretrained(str(model_copy)), "float32")
    assert not (tmp_path / "ran").exists()


def test_missing_layers_are_refused_rather_than_randomly_initialised(model_copy):
    update_config(model_copy, num_hidden_layers=12)
    with pytest.raises(InputError, match=r"its weights lack encoder\.layer\.6"):
        TextEmbedder(weights.find_pretrained(str(model_copy)), "float32")


@pytest.mark.lm
def test_an_uncached_model_is_refused_offline_with_download_instructions(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="hf download FacebookAI/roberta-base --local-dir"):
        weights.find_pretrained(weights.ENGLISH_MODEL)


def test_without_the_lm_extra_the_error_says_what_to_install(monkeypatch, few_essays):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[lm\]'"):
        nli_spark.train(few_essays, recipe="best-lm")


def test_texts_in_another_language_are_refused(few_essays, lm_arguments):
    german = "Ich habe gestern mit meiner Schwester über unsere neue Wohnung gesprochen, weil sie sehr teuer ist. " * 2
    rows = [row | {"text": f"{german} {index}"} for index, row in enumerate(few_essays)]
    with pytest.raises(InputError, match="not in the language of"):
        nli_spark.train(rows, **lm_arguments)


def test_a_different_tokeniser_counts_as_different_weights(trained, model_copy):
    (model_copy / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    with pytest.raises(InputError, match="other weights"):
        nli_spark.load_model(trained[1], language_model=model_copy)


def test_a_hub_cache_with_weights_and_no_tokeniser_is_completed(pretrained, tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    snapshot_download(pretrained.name, allow_patterns=["config.json", "model.safetensors"])
    assert weights.find_pretrained(pretrained.name).sha256 == pretrained.sha256


def test_the_files_of_sentencepiece_and_bpe_tokenisers_are_fetched():
    names = [
        "spiece.model",
        "sentencepiece.bpe.model",
        "spm.model",
        "source.spm",
        "bpe.codes",
        "merges.txt",
        "vocab.txt",
    ]
    assert [name for name in names if not any(fnmatch(name, pattern) for pattern in weights._FILE_GLOBS)] == []


def save_tiny_network(kind, folder):
    """Replace the folder's network with a tiny one that has random weights."""
    import transformers

    small = {"vocab_size": 30522, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    if kind == "T5":
        model = transformers.T5EncoderModel(transformers.T5Config(**small, d_kv=4, d_ff=8))
    else:
        config = getattr(transformers, f"{kind}Config")(**small, intermediate_size=8, max_position_embeddings=40)
        model = transformers.AutoModel.from_config(config)
    model.save_pretrained(folder)


@pytest.mark.parametrize("kind", ["T5", "Bert", "Roberta"])
def test_an_encoder_only_t5_and_networks_with_few_positions_read_a_long_text(model_copy, kind):
    save_tiny_network(kind, model_copy)
    embedder = TextEmbedder(weights.find_pretrained(str(model_copy)), "float32")
    ((tokens, _),) = embedder.token_directions(["yes " * 532])  # This fills 14 windows of 38 tokens.
    assert tokens.shape == (532, 8)


def test_a_pytorch_version_that_is_too_old_for_transformers_is_refused(pretrained, monkeypatch):
    monkeypatch.setattr(weights, "version", lambda _: "2.5.1+cpu")
    with pytest.raises(InputError, match=r"needs at least PyTorch 2\.6, and this is 2\.5\.1"):
        weights.find_pretrained(pretrained.name)


def test_a_tokeniser_without_offsets_is_refused(model_copy):
    for name in ("tokenizer.json", "special_tokens_map.json"):
        (model_copy / name).unlink(missing_ok=True)
    (model_copy / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    (model_copy / "vocab.txt").write_text("".join(f"{letter} 1\n" for letter in "abcdefghij"))
    (model_copy / "bpe.codes").write_text("a b 1\n")
    with pytest.raises(InputError, match="does not say where each token is"):
        TextEmbedder(weights.find_pretrained(str(model_copy)), "float32")


@pytest.mark.lm
def test_a_run_ends_without_a_warning_about_leaked_objects(jsonl, essays, tmp_path):
    command = [sys.executable, "-m", "nli_spark", "train", jsonl(essays[::4]), "--model", "model", "--cache", "cache"]
    command += ["--recipe", "best-lm", "--language-model", SMALL_LANGUAGE_MODEL]
    assert "leaked" not in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(("visible", "number"), [("", 3), ("2,3", 1)])
def test_a_task_takes_the_gpu_that_spark_assigned_to_it(monkeypatch, visible, number):
    from pyspark import TaskContext
    from pyspark.resource import ResourceInformation

    assert assigned_gpu() is None
    monkeypatch.setattr(TaskContext, "_taskContext", None)
    TaskContext._getOrCreate()._resources = {"gpu": ResourceInformation("gpu", ["3"])}  # A worker does the same.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert assigned_gpu() == number
