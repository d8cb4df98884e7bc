"""The result types of `evaluate` and `sweep`. Their field names are the keys of results.json and best.json."""

from typing import Any

from pydantic import BaseModel

Interval = tuple[float, float]
HEADLINE_METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}


class Record(BaseModel, frozen=True):
    """The base class of the immutable result types."""

    def as_json(self) -> dict[str, Any]:
        """Return the fields as JSON data, omitting those that were never set."""
        return self.model_dump(mode="json", exclude_unset=True)


class HeadlineScores(Record, frozen=True):
    """Accuracy and macro-F1, with their confidence intervals."""

    accuracy: float
    macro_f1: float
    intervals: dict[str, Interval]  # keyed by metric name

    def score(self, name: str) -> float:
        return float(getattr(self, name))


class MeanAndSd(Record, frozen=True):
    """The mean and standard deviation of a score over the splits."""

    mean: float
    sd: float | None  # the sample standard deviation; None for a single score


class LabelScores(Record, frozen=True):
    """The precision, recall, F1 and support of one L1."""

    precision: float
    recall: float
    f1: float
    support: int


class Scores(HeadlineScores, frozen=True):
    """A system's scores, pooled over the splits."""

    over_splits: dict[str, MeanAndSd]
    baselines: dict[str, float]
    labels: list[str]
    per_l1: dict[str, LabelScores]
    f1_intervals: dict[str, Interval]
    confusion: list[list[int]]
    top2_accuracy: float | None = None
    other_metrics: dict[str, float] = {}

    @property
    def constant_baseline(self) -> float:
        """Return the better accuracy of always predicting the commonest training L1 or the commonest test L1."""
        return max(self.baselines["majority"], self.baselines.get("tested_majority", 0))


class BestSetting(Scores, frozen=True):
    """The stream and n-gram range that scored best in a sweep, with its scores."""

    stream: str
    n_min: int
    n_max: int


class SplitScores(Record, frozen=True):
    """The sizes, tuned hyperparameters and scores of one split."""

    split: str
    train: int
    test: int
    features: int
    features_by_block: dict[str, int]
    features_by_n: dict[str, int]  # of the first block of n-grams
    chosen_C: float | None
    accuracy: float
    macro_f1: float
    chosen_weight_factors: dict[str, float] = {}  # by block
    chosen_mixing_penalty: float | None = None


class ReliabilityBin(Record, frozen=True):
    """One bin of a reliability diagram: its number of texts, mean confidence and accuracy."""

    texts: int
    confidence: float
    accuracy: float


class Abstention(Record, frozen=True):
    """The coverage and accuracy when the model abstains below `min_confidence`."""

    min_confidence: float
    coverage: float
    accuracy: float | None


class CalibrationScores(Record, frozen=True):
    """The calibration metrics of the predicted probabilities. ECE is the expected calibration error."""

    ece: float
    ece_with_training_prior: float
    log_loss: float
    reliability: list[ReliabilityBin]
    coverage: list[Abstention]


class PairedTest(Record, frozen=True):
    """The difference between two systems' scores, with its confidence interval and p-value."""

    difference: float
    interval: Interval
    p: float


class TruncationScores(HeadlineScores, frozen=True):
    """The scores when the test texts are truncated to `words` words."""

    words: int
    texts_cut: int  # the other texts were already within `words`


class CorrectedScores(HeadlineScores, frozen=True):
    """The scores on the corrected versions of the test texts that have one, and on the same texts as written."""

    texts: int
    as_written: HeadlineScores


class TransferScores(HeadlineScores, frozen=True):
    """The scores on the test corpus, or by cross-validation on the same L1s within the training corpus."""

    corpus: str  # "training" or "test"
    adapted: bool
    names_masked: bool
    mean_recall: float


class Adaptation(Record, frozen=True):
    """The number of unlabelled texts that a recipe was adapted to, and each L1's share among them."""

    transductive: bool
    texts: int
    assumed_shares: dict[str, float]
    unadapted_shares: dict[str, float]  # of the answers without adaptation


class System(Scores, frozen=True):
    """The scores of one system: a recipe, or an external system's predictions."""

    recipe: str
    made_elsewhere: bool = False  # true for an external system
    splits: list[SplitScores] = []
    prior: str | None = None
    calibration: CalibrationScores | None = None
    abstention: Abstention | None = None
    against_first: dict[str, PairedTest] = {}  # paired tests against the first system, by metric
    cut_texts: list[TruncationScores] = []
    corrected_texts: CorrectedScores | None = None
    across_corpora: list[TransferScores] = []
    adaptation: Adaptation | None = None


class SubgroupScores(Record, frozen=True):
    """The scores for one level, prompt or length band. Exactly one of those three fields is set."""

    level: str = ""
    prompt: str = ""
    length: str = ""
    texts: int
    authors: int
    accuracy: float
    low: float | None
    high: float | None
    macro_f1: float
    commonest_l1_share: float
    mean_level: float | None = None  # set if the level is numeric


class CandidateCoverage(Record, frozen=True):
    """The target coverage, observed coverage and mean size of the sets of candidate L1s."""

    coverage: float
    covered: float
    mean_size: float


class TopicControl(HeadlineScores, frozen=True):
    """The scores with or without masking names and holding out prompts."""

    names_masked: bool
    prompts_held_out: bool


class UnseenL1(Record, frozen=True):
    """How one L1's texts are predicted when that L1 is left out of training."""

    l1: str
    texts: int
    min_confidence: float
    confident: float  # the share of its texts whose confidence reaches `min_confidence`
    confident_when_taught: float  # the same share when the L1 is in training
    taken_for: str  # the commonest prediction
    taken_for_share: float


class CurvePoint(HeadlineScores, frozen=True):
    """One point of a learning curve: the scores when training on `share` of the authors."""

    share: float
    training_texts: float


class Branch(Record, frozen=True):
    """One merge in the hierarchical clustering of the L1s."""

    labels: list[str]
    height: float
    support: float  # the share of resampled trees that have a cluster of exactly these L1s


class Tree(Record, frozen=True):
    """A hierarchical clustering of the L1s, with its leaves in display order."""

    order: list[str]
    branches: list[Branch]  # from the lowest to the root
    newick: str


class ConfusedPair(Record, frozen=True):
    """Two L1s, and how often each is predicted as the other."""

    first: str
    second: str
    first_as_second: int
    second_as_first: int
    share: float


class ProtocolUsed(Record, frozen=True):
    """The name and description of the protocol that made the splits."""

    name: str
    description: str


class Results(System, frozen=True):
    """The first recipe's scores, together with every other analysis that was requested."""

    protocol: ProtocolUsed
    unit: str = "text"  # or "author": what the scores count
    recipes: dict[str, System] = {}  # set if several systems are compared
    by: dict[str, list[SubgroupScores]]  # keyed by "level", "prompt" or "length"
    candidates: CandidateCoverage | None = None
    topic_control: list[TopicControl] = []
    unseen_l1s: list[UnseenL1] = []
    learning_curve: list[CurvePoint] = []
    tree: Tree | None = None
    confused_pairs: list[ConfusedPair] = []
    unfamiliar: float | None = None  # the share of the test corpus that is flagged as out of domain
    learner: str = ""
    unconverged_fits: int = 0

    @property
    def systems(self) -> dict[str, System]:
        return self.recipes or {self.recipe: self}

    def with_system_fields(self, by_name: dict[str, dict[str, Any]]) -> "Results":
        """Return a copy with these fields set in each named system. The first one's are also the top-level ones."""
        systems = {name: system.model_copy(update=by_name.get(name, {})) for name, system in self.recipes.items()}
        return self.model_copy(update=by_name[self.recipe] | ({"recipes": systems} if systems else {}))
