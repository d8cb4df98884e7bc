"""The classifier settings in `[learner]`. A stored recipe has them all; each classifier declares those it reads."""

from pydantic import Field, PositiveFloat, PositiveInt

from nli_spark.settings.study import Section


class LearnerKeys(Section):
    kind: str = "linear-svm"  #: `linear-svm`, `maxent`, `ridge` or `polynomial-svm`
    C: PositiveFloat = 1.0  #: A lower C regularises more
    C_factors: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)  #: `ridge` tries C times each
    # At this size, the Gram matrix and its factorization take 1.8 GB.
    ridge_rows: PositiveInt = 15_000  #: Above so many texts, `ridge` is always solved iteratively
    max_iter: PositiveInt = 1000  #: The most iterations of a fit
    tol: PositiveFloat = 1e-4  #: The solver's tolerance
    degree: PositiveInt = 2  #: For `polynomial-svm`
    balanced: bool = False  #: Weigh the L1s alike
    probabilities: bool = False  #: Calibrate the scores
