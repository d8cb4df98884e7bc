"""Trains a Spark NLP pipeline on a treebank."""

from nli_spark.annotation.spark_nlp_jar import require_jar
from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.runners.interface import Runner
from nli_spark.runners.spark.cluster import require_shared
from nli_spark.settings.study import Annotate
from nli_spark.storage.locations import Location
from nli_spark.text.annotator import LAYERS
from nli_spark.text.conllu import NONE, Token, to_conllu


def train_pipeline(runner: Runner, treebank: list[list[Token]], wanted: Annotate, folder: Location) -> None:
    """Saves a PipelineModel with each of the wanted layers that the treebank has."""
    spark, layers, iterations = runner.spark("Spark NLP"), frozenset(wanted.layers) or LAYERS, wanted.iterations
    given = {name for name in Token._fields if any(getattr(token, name) != NONE for one in treebank for token in one)}
    if not given & {"fine", "coarse"}:
        raise InputError("The treebank lacks the layer 'tags'. Give CoNLL-U with UPOS or XPOS.")
    require_jar(spark.session)
    from pyspark.ml import Pipeline
    from sparknlp import annotator as nlp
    from sparknlp.base import DocumentAssembler
    from sparknlp.training import CoNLLU

    # Spark NLP's readers are given plain sentences, with no multiword tokens or empty nodes.
    file = spark.workspace.scratch / "treebank.conllu"
    file.write_bytes("".join(_sentence(number, tokens) for number, tokens in enumerate(treebank)).encode())
    path = file.uri.removeprefix("file:")
    gold = CoNLLU().readDataset(spark.session, path)

    stages = [
        DocumentAssembler().setInputCol("text").setOutputCol("document"),
        nlp.SentenceDetector().setInputCols(["document"]).setOutputCol("sentence"),
        nlp.Tokenizer().setInputCols(["sentence"]).setOutputCol("token"),
    ]
    taggers = [name for name in ("fine", "coarse") if name in given]
    for name in taggers:
        progress.stage(f"Training the tagger for {name} tags")
        tagger = nlp.PerceptronApproach().setInputCols(["sentence", "form"]).setOutputCol(name)
        fitted = tagger.setPosColumn("xpos" if name == "fine" else "upos").setIterations(iterations).fit(gold)
        stages.append(fitted.setInputCols(["sentence", "token"]))
    if "lemmas" in layers and "lemma" in given:
        lemmatiser = nlp.Lemmatizer().setInputCols(["form"]).setOutputCol("lemmas").setFormCol("form")
        stages.append(lemmatiser.setLemmaCol("lemma").fit(gold).setInputCols(["token"]))
    parsers = []
    if layers & {"heads", "relations"} and "head" in given:
        parsers.append(
            nlp.DependencyParserApproach().setInputCols(["sentence", taggers[0], "token"]).setOutputCol("heads")
        )
        if "relations" in layers and "relation" in given:
            typed = nlp.TypedDependencyParserApproach().setInputCols(["token", taggers[0], "heads"])
            parsers.append(typed.setOutputCol("relations"))
        progress.stage("Training the parser")
    stages += [parser.setConllU(path).setNumberOfIterations(iterations) for parser in parsers]
    # The parsers read the file themselves, so the frame serves only to check the columns.
    pipeline = Pipeline(stages=stages).fit(spark.session.createDataFrame([("",)], "text string"))
    require_shared(spark.session, folder, "the output")
    pipeline.write().overwrite().save(folder.uri)


def _sentence(number: int, tokens: list[Token]) -> str:
    spaced = [token._replace(form="_".join(token.form.split()), space_after=True) for token in tokens]
    return f"# sent_id = {number}\n# text = {' '.join(token.form for token in spaced)}\n{to_conllu([spaced])}\n\n"
