"""The classifier settings in `[learner]`. A stored recipe has them all; each classifier declares those it reads."""

from pydantic import Field, PositiveFloat, PositiveInt

from nli_spark.settings.study import Section


class ClassifierSettings(Section):
    """The settings of every kind of classifier, with their defaults."""

    kind: str = "linear-svm"  #: The classifier: `linear-svm`, `maxent`, `ridge` or `polynomial-svm`
    C: PositiveFloat = 1.0  #: The inverse of the regularisation strength: a lower C regularises more
    #: `ridge` tries C multiplied by each of these factors
    C_factors: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)
    # At this size, the Gram matrix and its factorization take 1.8 GB.
    ridge_rows: PositiveInt = 15_000  #: Above this many texts, `ridge` is always solved iteratively
    max_iter: PositiveInt = 1000  #: The maximum number of solver iterations
    tol: PositiveFloat = 1e-4  #: The solver's tolerance
    degree: PositiveInt = 2  #: The degree of the kernel of `polynomial-svm`
    balanced: bool = False  #: Weight the classes so that every L1 counts equally
    probabilities: bool = False  #: Calibrate the scores into probabilities
