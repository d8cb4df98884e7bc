"""Trains a Spark NLP pipeline on a treebank."""

from typing import Any

from nli_spark.annotation.spark_nlp_jar import require_jar
from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.runners.interface import Runner
from nli_spark.runners.spark.cluster import require_shared
from nli_spark.settings.study import Annotate
from nli_spark.storage.locations import Location
from nli_spark.text.annotator import NO_RELATIONS
from nli_spark.text.conllu import NONE, Token, to_conllu

_HEAP_PER_TOKEN = 12_000  # bytes. EWT's 200,000 tokens fail in 1 GB and train in 4
_DEFAULT_LAYERS = ["tags", "lemmas"]
_ALONE = r"""[;!?()\[\]{}"“”„«»…$£€%/–—]"""
_PREFIX = r"\b(?i:e|re|co|non|pre|anti|mis|semi|multi)"
_CLITIC = r"(?i:n['’]t|['’](?:s|m|d|ll|re|ve))\b"

BETWEEN_TOKENS = "|".join(
    [
        r"[\s\p{Z}]+",
        rf"(?={_ALONE})|(?<={_ALONE})",
        r"(?<!\d)(?=[,:])|(?=[,:](?!\d))|(?<=[,:])(?!\d)|(?<=\D[,:])",  # but not in 1,000 or 9:30
        r"""(?<!\.)(?=\.{2,}|\.["”'’)\]\s]*$)|(?<=\.\.)(?!\.)""",  # a full stop inside a sentence ends an abbreviation
        rf"(?<=\p{{L}})(?<!{_PREFIX})(?=-)|(?<=\p{{L}}-)(?<!{_PREFIX}-)(?!-)|(?<=--)(?!-)",
        rf"(?<=\p{{L}})(?={_CLITIC})|(?<=\b(?i:can))(?=(?i:not)\b)",
        r"(?=['’](?!\p{L}))|(?<=(?<!\p{L})['‘])(?=\p{L})",
    ]
)


def train_pipeline(runner: Runner, treebank: list[list[Token]], wanted: Annotate, folder: Location) -> None:
    """Train and save a PipelineModel with each of the wanted layers that the treebank has."""
    spark = runner.spark("Spark NLP")
    layers = wanted.layers or _DEFAULT_LAYERS
    words = [token for sentence in treebank for token in sentence]
    given = {name for name in Token._fields if any(getattr(token, name) != NONE for token in words)}
    if "relations" in layers:
        raise InputError(NO_RELATIONS)
    if not (taggers := [name for name in ("fine", "coarse") if name in given]):
        raise InputError("The treebank lacks the layer 'tags'. Give CoNLL-U with UPOS or XPOS.")
    require_jar(spark.session)
    _require_heap(spark.session, len(words))
    require_shared(spark.session, folder, "the output")
    from pyspark.ml import Pipeline
    from sparknlp import annotator as nlp
    from sparknlp.base import DocumentAssembler
    from sparknlp.training import CoNLLU

    def write_treebank(name: str) -> str:
        """Write the treebank with these tags in both tag columns, as the tagger always learns from UPOS."""
        file = spark.workspace.scratch / f"{name}.conllu"
        file.write_bytes("".join(_sentence(number, tokens, name) for number, tokens in enumerate(treebank)).encode())
        return file.uri.removeprefix("file:")

    paths = {name: write_treebank(name) for name in taggers}
    stages = [
        DocumentAssembler().setInputCol("text").setOutputCol("document"),
        # List detection would take any "(word)" for the start of a list item.
        nlp.SentenceDetector().setDetectLists(False).setInputCols(["document"]).setOutputCol("sentence"),
        nlp.RegexTokenizer().setPattern(BETWEEN_TOKENS).setInputCols(["sentence"]).setOutputCol("token"),
    ]
    for name, path in paths.items():
        progress.stage(f"Training the tagger for {name} tags")
        gold = CoNLLU().readDataset(spark.session, path)
        tagger = nlp.PerceptronApproach().setInputCols(["sentence", "form"]).setOutputCol(name)
        fitted = tagger.setPosColumn("upos").setIterations(wanted.iterations).fit(gold)
        stages.append(fitted.setInputCols(["sentence", "token"]))
    if "lemmas" in layers and "lemma" in given:
        lemmatiser = nlp.Lemmatizer().setInputCols(["form"]).setOutputCol("lemmas").setFormCol("form")
        stages.append(lemmatiser.setLemmaCol("lemma").fit(gold).setInputCols(["token"]))
    if "heads" in layers and "head" in given:
        progress.stage("Training the parser")
        parser = nlp.DependencyParserApproach().setInputCols(["sentence", taggers[0], "token"]).setOutputCol("heads")
        stages.append(parser.setConllU(paths[taggers[0]]).setNumberOfIterations(wanted.iterations))
    # The parser reads the file itself, so the frame serves only to check the columns.
    pipeline = Pipeline(stages=stages).fit(spark.session.createDataFrame([("",)], "text string"))
    pipeline.write().overwrite().save(folder.uri)


def _require_heap(session: Any, tokens: int) -> None:
    """Check the driver's heap. The tagger is trained there, and Spark hangs if its scheduler runs out of memory."""
    heap = session._jvm.java.lang.Runtime.getRuntime().maxMemory()
    needed = tokens * _HEAP_PER_TOKEN
    if heap < needed:
        raise InputError(
            f"Training on {tokens:,} tokens needs a larger driver than {heap / 2**30:.1f} GB. Pass --driver-memory "
            f"{2 + needed // 2**30}g to spark-submit, or set spark.driver.memory."
        )


def _sentence(number: int, tokens: list[Token], tags: str) -> str:
    """Format a sentence as CoNLL-U with no multiword tokens or empty nodes, as Spark NLP's readers require."""
    spaced = []
    for token in tokens:
        tag = getattr(token, tags)
        spaced.append(token._replace(form="_".join(token.form.split()), coarse=tag, fine=tag, space_after=True))
    return f"# sent_id = {number}\n# text = {' '.join(token.form for token in spaced)}\n{to_conllu([spaced])}\n\n"
