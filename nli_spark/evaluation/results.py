"""The result types of `evaluate` and `sweep`. Their field names are the keys of results.json and best.json."""

from typing import Any

from pydantic import BaseModel

Interval = tuple[float, float]
HEADLINES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}


class Record(BaseModel, frozen=True):
    def as_json(self) -> dict[str, Any]:
        """Return the fields as JSON data, omitting those that were never set."""
        return self.model_dump(mode="json", exclude_unset=True)


class Headline(Record, frozen=True):
    """Accuracy and macro-F1, with their confidence intervals."""

    accuracy: float
    macro_f1: float
    intervals: dict[str, Interval]  # keyed by metric name

    def score(self, name: str) -> float:
        return float(getattr(self, name))


class Spread(Record, frozen=True):
    mean: float
    sd: float | None  # the sample standard deviation; None for a single score


class LabelScores(Record, frozen=True):
    precision: float
    recall: float
    f1: float
    support: int


class Scores(Headline, frozen=True):
    """A system's scores, pooled over the splits."""

    over_splits: dict[str, Spread]
    baselines: dict[str, float]
    labels: list[str]
    per_l1: dict[str, LabelScores]
    f1_intervals: dict[str, Interval]
    confusion: list[list[int]]
    top2_accuracy: float | None = None

    @property
    def constant_baseline(self) -> float:
        """Return the better accuracy of always predicting the commonest training L1 or the commonest test L1."""
        return max(self.baselines["majority"], self.baselines.get("tested_majority", 0))


class BestSetting(Scores, frozen=True):
    stream: str
    n_min: int
    n_max: int


class SplitScores(Record, frozen=True):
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


class Reliability(Record, frozen=True):
    texts: int
    confidence: float
    accuracy: float


class Abstention(Record, frozen=True):
    min_confidence: float
    coverage: float
    accuracy: float | None


class Calibrated(Record, frozen=True):
    ece: float
    ece_with_training_prior: float
    log_loss: float
    reliability: list[Reliability]
    coverage: list[Abstention]


class PairedTest(Record, frozen=True):
    difference: float
    interval: Interval
    p: float


class System(Scores, frozen=True):
    """The scores of one system: a recipe, or an external system's predictions."""

    recipe: str
    made_elsewhere: bool = False
    splits: list[SplitScores] = []
    prior: str | None = None
    calibration: Calibrated | None = None
    abstention: Abstention | None = None
    against_first: dict[str, PairedTest] = {}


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


class Candidates(Record, frozen=True):
    """The target coverage, observed coverage and mean size of the sets of candidate L1s."""

    coverage: float
    covered: float
    mean_size: float


class TopicControl(Headline, frozen=True):
    names_masked: bool
    prompts_held_out: bool


class UnseenL1(Record, frozen=True):
    l1: str
    texts: int
    min_confidence: float
    confident: float
    confident_when_taught: float
    taken_for: str
    taken_for_share: float


class CurvePoint(Headline, frozen=True):
    share: float
    training_texts: float


class CutLength(Headline, frozen=True):
    words: int
    texts_cut: int  # the other texts were already within `words`


class Branch(Record, frozen=True):
    labels: list[str]
    height: float
    support: float  # the share of resampled trees that have a cluster of exactly these L1s


class Tree(Record, frozen=True):
    order: list[str]
    branches: list[Branch]  # from the lowest to the root
    newick: str


class ConfusedPair(Record, frozen=True):
    first: str
    second: str
    first_as_second: int
    second_as_first: int
    share: float


class ProtocolUsed(Record, frozen=True):
    name: str
    description: str


class Results(System, frozen=True):
    """The first recipe's scores, together with every other analysis that was requested."""

    protocol: ProtocolUsed
    unit: str = "text"  # or "author": what the scores count
    recipes: dict[str, System] = {}  # set if several systems are compared
    by: dict[str, list[SubgroupScores]]
    candidates: Candidates | None = None
    topic_control: list[TopicControl] = []
    unseen_l1s: list[UnseenL1] = []
    learning_curve: list[CurvePoint] = []
    cut_texts: list[CutLength] = []
    tree: Tree | None = None
    confused_pairs: list[ConfusedPair] = []
    unfamiliar: float | None = None  # the share of the test corpus that is flagged as out of domain
    learner: str = ""
    unconverged_fits: int = 0

    @property
    def systems(self) -> dict[str, System]:
        return self.recipes or {self.recipe: self}
