"""Trains a Spark NLP pipeline on a treebank."""

from typing import Any

from nli_spark.annotation.spark_nlp_jar import require_jar
from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.runners.interface import Runner
from nli_spark.runners.spark.cluster import require_visible_to_executors
from nli_spark.settings.study import Annotate
from nli_spark.storage.locations import Location
from nli_spark.text.annotator import NO_RELATIONS_MESSAGE
from nli_spark.text.conllu import NONE, Token, to_conllu

_HEAP_BYTES_PER_TOKEN = 12_000  # EWT's 200,000 tokens fail in 1 GB and train in 4
_DEFAULT_LAYERS = ["tags", "lemmas"]
_SINGLE_CHARACTER_TOKEN = r"""[;!?()\[\]{}"“”„«»…$£€%/–—]"""
_HYPHENATED_PREFIX = r"\b(?i:e|re|co|non|pre|anti|mis|semi|multi)"
_CLITIC = r"(?i:n['’]t|['’](?:s|m|d|ll|re|ve))\b"

TOKEN_BOUNDARY = "|".join(
    [
        r"[\s\p{Z}]+",
        rf"(?={_SINGLE_CHARACTER_TOKEN})|(?<={_SINGLE_CHARACTER_TOKEN})",
        r"(?<!\d)(?=[,:])|(?=[,:](?!\d))|(?<=[,:])(?!\d)|(?<=\D[,:])",  # but not in 1,000 or 9:30
        r"""(?<!\.)(?=\.{2,}|\.["”'’)\]\s]*$)|(?<=\.\.)(?!\.)""",  # a full stop inside a sentence ends an abbreviation
        rf"(?<=\p{{L}})(?<!{_HYPHENATED_PREFIX})(?=-)|(?<=\p{{L}}-)(?<!{_HYPHENATED_PREFIX}-)(?!-)|(?<=--)(?!-)",
        rf"(?<=\p{{L}})(?={_CLITIC})|(?<=\b(?i:can))(?=(?i:not)\b)",
        r"(?=['’](?!\p{L}))|(?<=(?<!\p{L})['‘])(?=\p{L})",
    ]
)


def train_pipeline(runner: Runner, treebank: list[list[Token]], settings: Annotate, folder: Location) -> None:
    """Train and save a PipelineModel with each of the requested layers that the treebank has."""
    spark = runner.require_spark("Spark NLP")
    layers = settings.layers or _DEFAULT_LAYERS
    words = [token for sentence in treebank for token in sentence]
    filled_fields = {name for name in Token._fields if any(getattr(token, name) != NONE for token in words)}
    if "relations" in layers:
        raise InputError(NO_RELATIONS_MESSAGE)
    if not (tag_fields := [name for name in ("fine", "coarse") if name in filled_fields]):
        raise InputError("The treebank lacks the layer 'tags'. Give CoNLL-U with UPOS or XPOS.")
    require_jar(spark.session)
    _require_heap(spark.session, len(words))
    require_visible_to_executors(spark.session, folder, "the output")
    from pyspark.ml import Pipeline
    from sparknlp import annotator as nlp
    from sparknlp.base import DocumentAssembler
    from sparknlp.training import CoNLLU

    def write_treebank(name: str) -> str:
        """Write the treebank with these tags in both tag columns, as the tagger always learns from UPOS."""
        file = spark.workspace.scratch / f"{name}.conllu"
        file.write_bytes(
            "".join(_format_sentence(index, tokens, name) for index, tokens in enumerate(treebank)).encode()
        )
        return file.uri.removeprefix("file:")

    paths = {name: write_treebank(name) for name in tag_fields}
    stages = [
        DocumentAssembler().setInputCol("text").setOutputCol("document"),
        # List detection would take any "(word)" for the start of a list item.
        nlp.SentenceDetector().setDetectLists(False).setInputCols(["document"]).setOutputCol("sentence"),
        nlp.RegexTokenizer().setPattern(TOKEN_BOUNDARY).setInputCols(["sentence"]).setOutputCol("token"),
    ]
    for name, path in paths.items():
        progress.stage(f"Training the tagger for {name} tags")
        gold = CoNLLU().readDataset(spark.session, path)
        tagger = nlp.PerceptronApproach().setInputCols(["sentence", "form"]).setOutputCol(name)
        fitted = tagger.setPosColumn("upos").setIterations(settings.iterations).fit(gold)
        stages.append(fitted.setInputCols(["sentence", "token"]))
    if "lemmas" in layers and "lemma" in filled_fields:
        lemmatiser = nlp.Lemmatizer().setInputCols(["form"]).setOutputCol("lemmas").setFormCol("form")
        stages.append(lemmatiser.setLemmaCol("lemma").fit(gold).setInputCols(["token"]))
    if "heads" in layers and "head" in filled_fields:
        progress.stage("Training the parser")
        parser = nlp.DependencyParserApproach().setInputCols(["sentence", tag_fields[0], "token"]).setOutputCol("heads")
        stages.append(parser.setConllU(paths[tag_fields[0]]).setNumberOfIterations(settings.iterations))
    # The parser reads the file itself, so the frame serves only to check the columns.
    pipeline = Pipeline(stages=stages).fit(spark.session.createDataFrame([("",)], "text string"))
    pipeline.write().overwrite().save(folder.uri)


def _require_heap(session: Any, n_tokens: int) -> None:
    """Check the driver's heap. The tagger is trained there, and Spark hangs if its scheduler runs out of memory."""
    heap = session._jvm.java.lang.Runtime.getRuntime().maxMemory()
    min_heap = n_tokens * _HEAP_BYTES_PER_TOKEN
    if heap < min_heap:
        raise InputError(
            f"Training on {n_tokens:,} tokens needs a larger driver than {heap / 2**30:.1f} GB. Pass --driver-memory "
            f"{2 + min_heap // 2**30}g to spark-submit, or set spark.driver.memory."
        )


def _format_sentence(sentence_id: int, tokens: list[Token], tag_field: str) -> str:
    """Format a sentence as CoNLL-U with no multiword tokens or empty nodes, as Spark NLP's readers require."""
    rewritten = []
    for token in tokens:
        tag = getattr(token, tag_field)
        rewritten.append(token._replace(form="_".join(token.form.split()), coarse=tag, fine=tag, space_after=True))
    text = " ".join(token.form for token in rewritten)
    return f"# sent_id = {sentence_id}\n# text = {text}\n{to_conllu([rewritten])}\n\n"
