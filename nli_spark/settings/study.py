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

from nli_spark.errors import listing

# The keys of a study that say where a job writes, or finds what an earlier one wrote.
PLACES = ["out", "model", "registry", "scratch", "cache"]
_CUTS = [50, 100, 200, 400]
_MISSING = r"-1, -99, -100, -999, NA, N/A, #N/A, <NA>, NaN, null, None, \N, ?, -"


class Section(BaseModel):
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


def registered(kind: str) -> AfterValidator:
    """Return a validator that checks a name against the registered names of this kind.

    Those names belong to packages that this one may not import, so they are passed as the validation context. Stored
    settings are read without a context, and are not checked.
    """

    def check(name: str, info: ValidationInfo) -> str:
        if info.context and name not in info.context[kind]:
            raise ValueError(f"input should be one of {listing(info.context[kind], 20)}")
        return name

    return AfterValidator(check)


StreamName = Annotated[str, registered("streams")]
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
Controls = Annotated[list[Literal["prompt", "level", "length", "none"]], BeforeValidator(split_at_commas)]
Values = Annotated[list[str], BeforeValidator(as_list)]


FormatName = Annotated[str, registered("formats")]
FieldName = Literal["id", "text", "l1", "author", "prompt", "level", "split", "fold", "l2", "corrected"]


class FileOptions(Section):
    """Options for reading one source. `[read]` sets them for all sources."""

    format: FormatName = "auto"  #: `auto`, or a named corpus, `table`, `texts` or `annotated`
    columns: dict[FieldName, str] = {}  #: By field, the column that holds it
    encoding: str = "utf-8"
    quotes: bool = True  #: Whether a delimited file quotes its cells
    sheet: str | None = None  #: The sheet of a workbook
    toefl11_texts: Literal["original", "tokenized"] | None = None  #: Which of TOEFL11's two folders to read
    path_pattern: str | None = None
    markup: Literal["auto", "strip", "keep"] = "auto"  #: What to do with tags in a text
    remove: Values = []  #: Regular expressions to cut from every text
    word_breaks: bool = True  #: Set the words of Thai and like scripts apart, and join those that a soft hyphen divides
    speakers: Names = []  #: The codes of the learners in CHAT files; by default, their roles tell

    @field_validator("remove")
    @classmethod
    def _are_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"give a regular expression ({error})") from None
        return patterns

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("give a name such as utf-8, utf-16, cp1252 or latin-1") from None
        return codecs.lookup(name).name


class Reading(FileOptions):
    driver_mb: NonNegativeFloat = 64  #: On Spark, the executors read an input above this size
    unrelated_sources: bool = False  #: One author id in two corpora is two people
    author_ids: Literal["auto", "unique", "per-l1"] = "auto"  #: Whether one id under two L1s is one person or two
    #: Names that stand for no known author, in any case and any brackets
    no_author: Names = split_at_commas(
        f"{_MISSING}, deleted, removed, anonymous, anon, unknown, missing, guest, not reported, not available, n.a."
    )


class Limits(Section):
    text_chars: PositiveInt = 1_000_000  #: One text's length
    nesting: int = Field(default=100, ge=2, le=500)  #: The depth of XML and JSON
    workbook_mb: PositiveFloat = 500  #: A workbook's unpacked size
    unpacked_mb: PositiveFloat = 1000  #: The unpacked size of an archive or compressed file
    copied_ngrams: PositiveInt = 30_000_000  #: Occurrences of recurring n-grams over 30 tokens
    memory_mb: PositiveFloat | None = None  #: For the local runner; by default, what is free


class L1(Section):
    map: bool = True  #: Give each language one name
    merge: dict[str, str] = {}  #: New names for L1s, by their old ones
    #: Labels that mean no L1
    missing: Names = split_at_commas(_MISSING)


class Filters(Section):
    labels: Names = []
    where: dict[str, Values] = {}  #: By column, the values to keep, or bounds such as `">=30"`
    merge_pairs: bool = False  #: Merge all texts in random pairs of one L1
    merge_under: PositiveInt | None = None  #: Merge only those under so many words
    chunk_words: NonNegativeInt | None = None  #: Join each author's texts into chunks of about so many words
    min_words: NonNegativeInt = 0  #: The shortest text to keep
    max_words: PositiveInt | None = None  #: The longest text to keep
    min_per_l1: NonNegativeInt = 0  #: The fewest essays that an L1 needs
    sample: PositiveInt | None = None  #: Draw so many essays of each L1
    balance: bool = False  #: Draw as many of each L1 as the smallest has


class Source(FileOptions):
    path: str = Field(min_length=1)  #: A file, folder or URI
    name: str | None = Field(default=None, min_length=1)  #: Its name in outputs
    label: str | None = Field(default=None, min_length=1)  #: The L1 of all its essays
    filter: Filters = Filters()  #: Any keys of `filter`, for this corpus alone


Sources = Annotated[list[Source], BeforeValidator(_as_sources)]


class Protocol(Section):
    name: ProtocolName = "auto"
    # Bykh & Meurers 2012, section 3: ten samples of 70 training and 25 test essays per L1.
    splits: PositiveInt = 10  #: For `random` and `share`
    train_size: PositiveInt = 70  #: Essays of each L1, for `random`
    test_size: PositiveInt = 25  #: Essays of each L1, for `random`
    test_share: float = Field(default=25 / 95, gt=0, lt=1)  #: For `share`
    folds: int = Field(default=5, ge=2)  #: For `kfold` and `prompt`
    score: Literal["test", "dev"] = "test"  #: The side that `split` scores


class Ngrams(Section):
    stream: StreamName = "word"
    min_df: PositiveInt = 2
    max_n: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.min_df == 1 and self.max_n is None:
            raise ValueError("min_df = 1 keeps every passage of every text, so set max_n too")
        return self


class Mining(Section):
    # One task needs about 120 bytes for each occurrence.
    finish_below: NonNegativeInt = 1_000_000  #: On Spark, a level with fewer occurrences goes to one task


class Fitting(Section):
    engine: Literal["auto", "liblinear", "spark-ml"] = "auto"
    broadcast_mb: PositiveFloat = 800  #: A larger matrix stays on the executors


class SweepSettings(Section):
    streams: Annotated[list[StreamName], BeforeValidator(split_at_commas)] = []
    max_n: PositiveInt = 10
    every_length: bool = False  #: Take the first split to its longest n-gram
    single_n: bool = True  #: Fit each n alone, as well as [1, n]


class Annotate(Section):
    layers: Annotated[list[LayerName], BeforeValidator(split_at_commas)] = []  #: The layers to make; by default, all
    conllu: bool = False
    iterations: PositiveInt = 5  #: For `train-annotator`


class AnnotatorChoice(Section):
    kind: Literal["auto", "spacy", "spark-nlp", "conllu"] = "auto"  #: `auto` is the corpus's, or else spaCy
    model: str | None = None  #: A pipeline's name or folder; by default `en_core_web_sm`
    language: str = Field(default="en", pattern="^[a-z]{2,3}$")  #: Spark NLP's; a spaCy pipeline knows its own
    pretokenized: bool = False  #: Keep the given sentences and tokens

    @property
    def is_open(self) -> bool:
        return self.kind == "auto" and not self.model and not self.pretokenized


class Train(Section):
    include_test: bool = False  #: Learn from rows whose split is `test` too


class Predict(Section):
    explain: bool = False
    explained_texts: PositiveInt = 50  #: How many texts the page of `--explain` shows
    against: str | None = None
    by: Literal["text", "author"] = "text"
    flags: bool = False


class Evaluate(Section):
    by: Literal["text", "author"] = "text"
    predictions: Values = []
    topic_control: bool = False
    unseen_l1s: bool = False
    learning_curve: bool = False
    cut_texts: bool = False
    #: The lengths for `cut_texts`, in words
    cut_to: Annotated[list[PositiveInt], BeforeValidator(split_at_commas), Field(min_length=1)] = _CUTS


class EvidenceSettings(Section):
    stream: str = Field(default="word", min_length=1)
    items: Values = []  #: N-grams of your own choice, which are adjusted for multiple testing separately
    max_n: PositiveInt = 4
    min_authors: int = Field(default=5, ge=2)  #: The fewest authors that an n-gram needs
    q: float = Field(default=0.05, gt=0, lt=1)  #: The false discovery rate
    most: PositiveInt = 300  #: How many of each L1's strongest n-grams to look at
    include_test: bool = False  #: Count test rows too


class ConcordanceSettings(Section):
    query: str = ""  #: The last argument of `concordance`
    stream: str | None = Field(default=None, min_length=1)
    lines: NonNegativeInt = 20


class Weights(Section):
    most: PositiveInt = 10


class ProfileSettings(Section):
    include_test: bool = False  #: Measure test rows too


class Select(Section):
    test_share: float = Field(default=0.15, gt=0, lt=1)  #: Of the authors, where there is no split
    dev_share: float = Field(default=0.15, gt=0, lt=1)  #: The same for the development rows


class Retrain(Section):
    held_out: float | None = Field(default=None, gt=0, lt=1)  # default: the registry's, or 0.15 if new
    margin: float = Field(default=0.02, ge=0, lt=1)
    force: bool = False


class Rollback(Section):
    to: str | None = None


class Prune(Section):
    keep: NonNegativeInt = 5
    cache_days: NonNegativeFloat | None = None


class Serve(Section):
    results: str | None = Field(default=None, min_length=1)
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")
    pages: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    request_mb: PositiveFloat = 2  #: The size of a request
    request_seconds: PositiveFloat = 20  #: The time in which a request must arrive
    queue_mb: PositiveFloat = 16  #: The texts that may wait to be scored, in millions of characters
    query_seconds: PositiveFloat = 5  #: The time that a query may take


class Mlflow(Section):
    uri: str | None = Field(default=None, min_length=1)
    experiment: str = Field(default="nli-spark", min_length=1)  #: Its name in MLflow


class Decision(Section):
    """Settings for turning a model's probabilities into a prediction."""

    prior: Prior | None = None
    min_confidence: float = Field(default=0, ge=0, le=1)
    coverage: float | None = Field(default=None, gt=0, lt=1)

    @property
    def asked(self) -> list[str]:
        """Return the keys that were set, each of which requires probabilities."""
        return [key for key in Decision.model_fields if getattr(self, key)]


class Study(Decision):
    title: str = ""  #: Heads the report and its figures
    corpus: Sources = []  #: Paths, or tables with the keys under Corpora
    test: Sources = []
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
    weighting: Weighting | None = None  #: Sets the weighting of every block
    language_model: str | None = Field(default=None, min_length=1)
    controls: Controls = ["prompt", "level", "length"]
    #: [Safeguards](../leaks.md#turning-a-safeguard-off) to turn off
    allow: Annotated[list[Allowance], BeforeValidator(split_at_commas)] = []
    seed: int = Field(default=0, ge=0, lt=2**32)
    read: Reading = Reading()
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
    def decision(self) -> Decision:
        return Decision(**{key: getattr(self, key) for key in Decision.model_fields})

    @property
    def places(self) -> list[str]:
        """Return the paths of the corpora, of the job's outputs, and of earlier outputs that it reads."""
        paths = [*(source.path for source in [*self.corpus, *self.test]), *(getattr(self, key) for key in PLACES)]
        return [path for path in paths if path]
