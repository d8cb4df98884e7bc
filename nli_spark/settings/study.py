"""The schema of the settings that a study file, the flags and `--set` can give.

Each key is documented by a `#:` comment or by its flag's help text.
"""

import codecs
import math
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nli_spark.errors import quote_list

# The keys of a study that say where a job writes, or finds what an earlier one wrote.
PATH_KEYS = ["out", "model", "registry", "scratch", "cache"]
_DEFAULT_CUT_WORDS = [50, 100, 200, 400]
_MISSING_VALUES = r"-1, -99, -100, -999, NA, N/A, #N/A, <NA>, NaN, null, None, \N, ?, -"


class Section(BaseModel):
    """The base of every table of settings. It is immutable, and rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def field_omitted_if_empty(default: Any) -> Any:
    """Return a field that is not serialized while empty, so that fingerprints that predate it stay valid."""
    return Field(default=default, exclude_if=lambda value: not value)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def split_at_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return as_list(value)


def _as_sources(value: Any) -> Any:
    return [{"path": item} if isinstance(item, str) else item for item in as_list(value)]


def _as_prior(value: Any) -> Any:
    if value in ("training", "halfway", "equal"):
        return value
    with suppress(ValueError, TypeError, AttributeError):
        pairs = value.items() if isinstance(value, dict) else (pair.rsplit("=", 1) for pair in value.split(","))
        weights = {label.strip(): float(weight) for label, weight in pairs}
        if all(0 < weight < math.inf for weight in weights.values()):
            return weights
    raise ValueError("give training, halfway, equal, or weights above 0 such as German=2,French=1")


def registered_name_validator(kind: str) -> AfterValidator:
    """Return a validator that checks a name against the registered names of this kind.

    Those names belong to packages that this one may not import, so they are passed as the validation context. Stored
    settings are read without a context, and are not checked.
    """

    def check(name: str, info: ValidationInfo) -> str:
        if info.context and name not in info.context[kind]:
            raise ValueError(f"input should be one of {quote_list(info.context[kind], 20)}")
        return name

    return AfterValidator(check)


StreamName = Annotated[str, registered_name_validator("streams")]
Weighting = Literal["binary", "frequency", "tfidf", "binary-idf", "log-frequency", "log-tfidf"]
Prior = Annotated[Literal["training", "halfway", "equal"] | dict[str, PositiveFloat], BeforeValidator(_as_prior)]
LayerName = Literal["tags", "lemmas", "heads", "relations"]
ProtocolName = Literal["auto", "random", "share", "kfold", "fold", "split", "test", "prompt"]
Allowance = Literal[
    "shared-authors",
    "boilerplate",
    "artefacts",
    "odd-labels",
    "other-language",
    "development-score",
    "other-folds",
    "missing-columns",
]
Names = Annotated[list[str], BeforeValidator(split_at_commas)]
Values = Annotated[list[str], BeforeValidator(as_list)]


FormatName = Annotated[str, registered_name_validator("formats")]
FieldName = Literal["id", "text", "l1", "author", "prompt", "level", "split", "fold", "l2", "corrected"]


class FileOptions(Section):
    """Options for reading one source. `[read]` sets them for all sources."""

    #: The input format: `auto`, the name of a known corpus, `table`, `texts` or `annotated`
    format: FormatName = "auto"
    columns: dict[FieldName, str] = {}  #: Maps each field to the column that holds it
    encoding: str = "utf-8"
    quotes: bool = True  #: Whether quotation marks in a CSV or TSV file enclose cells
    sheet: str | None = None  #: The one sheet of a workbook to read. By default, every sheet with texts is read
    toefl11_texts: Literal["original", "tokenized"] | None = None  #: Which version of TOEFL11's essays to read
    path_pattern: str | None = None
    #: Whether markup in a text is stripped. `keep` also keeps header lines, comments and reference lists
    markup: Literal["auto", "strip", "keep"] = "auto"
    remove: Values = []  #: Matches of these regular expressions are removed from every text
    #: Insert word breaks in Thai and similar scripts, and rejoin words that a hyphen divides at a line's end
    word_breaks: bool = True
    #: The learners' codes in CHAT files, or their ids in TEI. By default, learners are recognised by their roles
    speakers: Names = []

    @field_validator("remove")
    @classmethod
    def _check_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"give a regular expression ({error})") from None
        return patterns

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("give a name such as utf-8, utf-16, cp1252 or latin-1") from None
        return codecs.lookup(name).name


class ReadSettings(FileOptions):
    """`[read]`: the file options, and options that apply to all sources together."""

    #: On Spark, an input of more than this many MB is read by the executors instead of the driver
    driver_mb: NonNegativeFloat = 64
    unrelated_sources: bool = False  #: Treat the same author id in two corpora as two different people
    #: Whether an author id that occurs under two L1s means one person or two
    author_ids: Literal["auto", "unique", "per-l1"] = "auto"
    #: Author ids that mean the author is unknown. Letter case and surrounding brackets are ignored
    no_author: Names = split_at_commas(
        f"{_MISSING_VALUES}, deleted, removed, anonymous, anon, unknown, missing, guest, "
        "not reported, not available, n.a."
    )


class Limits(Section):
    """`[limits]`: upper limits on the size of the input and on memory."""

    text_chars: PositiveInt = 1_000_000  #: The maximum length of one text, in characters
    nesting: int = Field(default=100, ge=2, le=500)  #: The maximum nesting depth of XML and JSON
    workbook_mb: PositiveFloat = 500  #: The maximum unpacked size of a workbook, in MB
    unpacked_mb: PositiveFloat = 1000  #: The maximum unpacked size of an archive or compressed file, in MB
    #: The maximum number of occurrences of recurring n-grams over 30 tokens long, which come from copied text
    copied_ngrams: PositiveInt = 30_000_000
    #: The maximum number of features × L1s in a ridge classifier. Above it, the rarest n-grams are left out
    weights: PositiveInt = 2**25
    #: The memory that the local runner may use, in MB. The default is all free memory
    memory_mb: PositiveFloat | None = None


class L1(Section):
    """`[l1]`: how L1 labels are normalised."""

    map: bool = True  #: Map the different names and codes of a language to one name
    merge: dict[str, str] = {}  #: Maps old L1 names to new ones. L1s that get the same name are merged
    #: Labels that mean the L1 is unknown
    missing: Names = split_at_commas(_MISSING_VALUES)


class Filters(Section):
    """`[filter]`: which texts are kept, merged or sampled."""

    labels: Names = []
    where: dict[str, Values] = {}  #: Maps each column to the values to keep, or to bounds such as `">=30"`
    merge_pairs: bool = False  #: Merge the texts of each L1 in random pairs, to make longer texts
    merge_under: PositiveInt | None = None  #: Merge in pairs only the texts of fewer than this many words
    chunk_words: NonNegativeInt | None = None  #: Join each author's texts into chunks of about this many words
    min_words: NonNegativeInt = 0  #: Drop texts of fewer than this many words
    max_words: PositiveInt | None = None  #: Drop texts of more than this many words
    min_per_l1: NonNegativeInt = 0  #: Drop L1s that have fewer than this many essays
    sample: PositiveInt | None = None  #: Sample this many essays of each L1
    balance: bool = False  #: Downsample every L1 to the size of the smallest


class Source(FileOptions):
    """One corpus under `corpus` or `test`, with its own file options and filters."""

    path: str = Field(min_length=1)  #: The file, folder or URI to read
    name: str | None = Field(default=None, min_length=1)  #: The name of this corpus in outputs
    label: str | None = Field(default=None, min_length=1)  #: The L1 to give every essay in this corpus
    filter: Filters = Filters()  #: Any keys of `filter`, applied to this corpus alone


Sources = Annotated[list[Source], BeforeValidator(_as_sources)]


class Protocol(Section):
    """`[protocol]`: how an evaluation splits the corpus into training and test sets."""

    name: ProtocolName = "auto"
    # Bykh & Meurers 2012, section 3: ten samples of 70 training and 25 test essays per L1.
    splits: PositiveInt = 10  #: The number of splits, for the protocols `random` and `share`
    train_size: PositiveInt = 70  #: The number of training essays of each L1, for the protocol `random`
    test_size: PositiveInt = 25  #: The number of test essays of each L1, for the protocol `random`
    #: The fraction of each L1 that is tested, for the protocol `share`
    test_share: float = Field(default=25 / 95, gt=0, lt=1)
    folds: int = Field(default=5, ge=2)  #: The number of folds, for the protocols `kfold` and `prompt`
    score: Literal["test", "dev"] = "test"  #: Which set the protocol `split` scores


class Ngrams(Section):
    """`[ngrams]`: which recurring n-grams the `ngrams` job mines."""

    stream: StreamName = "word"
    min_df: PositiveInt = 2
    max_n: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_bounded(self) -> Self:
        if self.min_df == 1 and self.max_n is None:
            raise ValueError("min_df = 1 keeps every passage of every text, so set max_n too")
        return self


class Mining(Section):
    """`[mining]`: how n-gram mining runs on Spark."""

    # One task needs about 120 bytes for each occurrence.
    #: On Spark, mining continues in a single task once the n-grams of one length have fewer occurrences than this
    finish_below: NonNegativeInt = 1_000_000


class Fitting(Section):
    """`[fitting]`: how classifiers are fitted on Spark."""

    engine: Literal["auto", "liblinear", "spark-ml"] = "auto"
    #: A feature matrix of up to this many MB is broadcast. A larger one stays partitioned on the executors
    broadcast_mb: PositiveFloat = 800


class SweepSettings(Section):
    """`[sweep]`: the streams and n-gram lengths that `sweep` compares."""

    streams: Annotated[list[StreamName], BeforeValidator(split_at_commas)] = []
    max_n: PositiveInt = 10
    every_length: bool = False  #: On the first split, continue past `max_n` up to the longest recurring n-gram
    single_n: bool = True  #: Score the n-grams of each length n alone, as well as those of lengths 1 to n


class Annotate(Section):
    """`[annotate]`: settings for the `annotate` and `train-annotator` jobs."""

    #: The annotation layers to produce. The default is all
    layers: Annotated[list[LayerName], BeforeValidator(split_at_commas)] = []
    conllu: bool = False
    iterations: PositiveInt = 5  #: The number of training iterations in `train-annotator`


class AnnotatorChoice(Section):
    """A recipe's `[annotator]`: which pipeline tags and parses the texts."""

    #: The annotator to use. `auto` uses the corpus's own annotation, or else spaCy
    kind: Literal["auto", "spacy", "spark-nlp", "conllu"] = "auto"
    model: str | None = None  #: The name or folder of the pipeline. The default is `en_core_web_sm`
    #: The language code for Spark NLP. A spaCy pipeline knows its own language
    language: str = Field(default="en", pattern="^[a-z]{2,3}$")
    pretokenized: bool = False  #: Keep the input's own sentence and token boundaries

    @property
    def is_unspecified(self) -> bool:
        return self.kind == "auto" and not self.model and not self.pretokenized


class Train(Section):
    """`[train]`: settings for the `train` job."""

    include_test: bool = False  #: Also train on rows whose split is `test`


class Predict(Section):
    """`[predict]`: settings for the `predict` job."""

    explain: bool = False
    explained_texts: PositiveInt = 50  #: How many texts are shown on the page that `--explain` writes
    against: str | None = None
    by: Literal["text", "author"] = "text"
    flags: bool = False


class Evaluate(Section):
    """`[evaluate]`: what `evaluate` scores, and which extra experiments it runs."""

    by: Literal["text", "author"] = "text"
    predictions: Values = []
    topic_control: bool = False
    unseen_l1s: bool = False
    learning_curve: bool = False
    adapt: bool = False
    corrected_texts: bool = False
    cut_texts: bool = False
    #: The lengths, in words, to which `cut_texts` truncates the texts
    cut_to: Annotated[list[PositiveInt], BeforeValidator(split_at_commas), Field(min_length=1)] = _DEFAULT_CUT_WORDS

    @property
    def wants_cut_texts(self) -> bool:
        return self.cut_texts or "cut_to" in self.model_fields_set


class EvidenceSettings(Section):
    """`[evidence]`: which items are tested for over-use and under-use, and at what level."""

    stream: str = Field(default="word", min_length=1)
    items: Values = []  #: N-grams of your own choice to test. They are adjusted for multiple testing separately
    max_n: PositiveInt = 4
    min_authors: int = Field(default=5, ge=2)  #: Test only the n-grams that at least this many authors use
    #: The false discovery rate: the share of findings that may be due to chance
    q: float = Field(default=0.05, gt=0, lt=1)
    most: PositiveInt = 300  #: The maximum number of n-grams to examine for each L1, strongest first
    include_test: bool = False  #: Also count rows whose split is `test`


class ConcordanceSettings(Section):
    """`[concordance]`: what to search for, and how many lines to print."""

    query: str = ""  #: What to search for. It is the last argument of `concordance`
    stream: str | None = Field(default=None, min_length=1)
    lines: NonNegativeInt = 20


class Weights(Section):
    """`[weights]`: how many of a model's features are listed."""

    most: PositiveInt = 10


class ProfileSettings(Section):
    """`[profile]`: settings for the `profile` job."""

    include_test: bool = False  #: Also measure rows whose split is `test`


class Select(Section):
    """`[select]`: how many authors are held out while a recipe is selected."""

    #: The fraction of authors held out for testing, if the corpus has no split
    test_share: float = Field(default=0.15, gt=0, lt=1)
    #: The fraction of authors held out for development, if the corpus has no `dev` split
    dev_share: float = Field(default=0.15, gt=0, lt=1)


class Retrain(Section):
    """`[retrain]`: how a candidate model is compared with the one that is being served."""

    held_out: float | None = Field(default=None, gt=0, lt=1)  # default: the registry's, or 0.15 if new
    margin: float = Field(default=0.02, ge=0, lt=1)
    force: bool = False


class Rollback(Section):
    """`[rollback]`: which version of a registry to serve again."""

    to: str | None = None


class Prune(Section):
    """`[prune]`: how many model versions and days of cache entries to keep."""

    keep: NonNegativeInt = 5
    cache_days: NonNegativeFloat | None = None


class Serve(Section):
    """`[serve]`: the HTTP server's address, pages and request limits."""

    results: str | None = Field(default=None, min_length=1)
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")
    pages: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    request_mb: PositiveFloat = 2  #: The maximum size of a request, in MB
    request_seconds: PositiveFloat = 20  #: The maximum time for a request to arrive, in seconds
    queue_mb: PositiveFloat = 16  #: The maximum amount of text waiting to be scored, in millions of characters
    query_seconds: PositiveFloat = 5  #: The maximum time that a query may take, in seconds


class Mlflow(Section):
    """`[mlflow]`: where runs are logged in MLflow."""

    uri: str | None = Field(default=None, min_length=1)
    experiment: str = Field(default="nli-spark", min_length=1)  #: The name of the MLflow experiment to log to


class DecisionOptions(Section):
    """Settings for turning a model's probabilities into a prediction."""

    prior: Prior | None = None
    min_confidence: float = Field(default=0, ge=0, le=1)
    coverage: float | None = Field(default=None, gt=0, lt=1)

    @property
    def given_keys(self) -> list[str]:
        """Return the keys that were set, each of which requires probabilities."""
        return [key for key in DecisionOptions.model_fields if getattr(self, key)]


class Study(DecisionOptions):
    """All the settings of a job, apart from those of its recipes."""

    title: str = ""  #: The title of the report and its figures
    corpus: Sources = []  #: The corpora to read, as paths or as tables with the keys listed under Corpora
    test: Sources = []
    adapt_to: Sources = field_omitted_if_empty([])
    out: str | None = Field(default=None, min_length=1)
    model: str | None = Field(default=None, min_length=1)
    registry: str | None = Field(default=None, min_length=1)
    overwrite: bool = False
    scratch: str | None = Field(default=None, min_length=1)
    cache: str | None = Field(default=None, min_length=1)
    split: str | None = Field(default=None, min_length=1)
    runner: Literal["auto", "local", "spark"] = "auto"
    recipe: Values = []
    stream: StreamName | None = None
    weighting: Weighting | None = None  #: Sets the weighting of every feature block
    language_model: str | None = Field(default=None, min_length=1)
    controls: Names = ["prompt", "level", "length"]
    #: [Safeguards](../leaks.md#turning-a-safeguard-off) to turn off
    allow: Annotated[list[Allowance], BeforeValidator(split_at_commas)] = []
    seed: int = Field(default=0, ge=0, lt=2**32)
    read: ReadSettings = ReadSettings()
    limits: Limits = Limits()
    l1: L1 = L1()
    filter: Filters = Filters()
    protocol: Protocol = Protocol()
    ngrams: Ngrams = Ngrams()
    mining: Mining = Mining()
    fitting: Fitting = Fitting()
    sweep: SweepSettings = SweepSettings()
    train: Train = Train()
    predict: Predict = Predict()
    evaluate: Evaluate = Evaluate()
    evidence: EvidenceSettings = EvidenceSettings()
    concordance: ConcordanceSettings = ConcordanceSettings()
    weights: Weights = Weights()
    profile: ProfileSettings = ProfileSettings()
    select: Select = Select()
    annotate: Annotate = Annotate()
    retrain: Retrain = Retrain()
    rollback: Rollback = Rollback()
    prune: Prune = Prune()
    serve: Serve = Serve()
    mlflow: Mlflow = Mlflow()
    spark: dict[str, str] = {}  #: Any Spark property, such as `spark.driver.memory`

    @property
    def decision(self) -> DecisionOptions:
        return DecisionOptions(**{key: getattr(self, key) for key in DecisionOptions.model_fields})

    @property
    def control_columns(self) -> list[str]:
        """Return the controls that name other columns of the user's table."""
        return [name for name in self.controls if name not in ("prompt", "level", "length", "none")]

    @property
    def paths(self) -> list[str]:
        """Return the paths of the corpora, of the job's outputs, and of earlier outputs that it reads."""
        paths = [
            *(source.path for source in [*self.corpus, *self.test, *self.adapt_to]),
            *(getattr(self, key) for key in PATH_KEYS),
        ]
        return [path for path in paths if path]
