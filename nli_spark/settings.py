"""What a study file, the flags and `--set` can say. docs/settings.md describes each key."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return _as_list(value)


def _as_sources(value: Any) -> Any:
    return [{"path": item} if isinstance(item, str) else item for item in _as_list(value)]


StreamName = Literal["word"]
ProtocolName = Literal["auto", "random", "share", "kfold", "fold", "split", "test"]
Names = Annotated[list[str], BeforeValidator(_split_at_commas)]
Values = Annotated[list[str], BeforeValidator(_as_list)]


class Reading(Section):
    driver_mb: NonNegativeFloat = 32


class Filters(Section):
    labels: Names = []
    where: dict[str, Values] = {}
    min_words: NonNegativeInt = 0
    max_words: PositiveInt | None = None


class Source(Section):
    path: str = Field(min_length=1)


Sources = Annotated[list[Source], BeforeValidator(_as_sources)]


class Protocol(Section):
    name: ProtocolName = "auto"
    # Bykh & Meurers 2012, section 3: ten samples of 70 training and 25 test essays per L1.
    splits: PositiveInt = 10
    train_size: PositiveInt = 70
    test_size: PositiveInt = 25
    test_share: float = Field(default=25 / 95, gt=0, lt=1)
    folds: int = Field(default=5, ge=2)
    score: Literal["test", "dev"] = "test"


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
    finish_below: NonNegativeInt = 5_000_000


class Sweep(Section):
    streams: Annotated[list[StreamName], BeforeValidator(_split_at_commas)] = []
    max_n: PositiveInt = 10


class Train(Section):
    include_test: bool = False


class Study(Section):
    title: str = ""
    corpus: Sources = []
    test: Sources = []
    out: str | None = Field(default=None, min_length=1)
    model: str | None = Field(default=None, min_length=1)
    overwrite: bool = False
    scratch: str | None = Field(default=None, min_length=1)
    recipe: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    read: Reading = Reading()
    filter: Filters = Filters()
    protocol: Protocol = Protocol()
    ngrams: Ngrams = Ngrams()
    mining: Mining = Mining()
    sweep: Sweep = Sweep()
    train: Train = Train()
    spark: dict[str, str] = {}
