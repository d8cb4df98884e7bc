"""The MLflow `pyfunc` loader. Logged models refer to this module and `_load_pyfunc` by name."""

from dataclasses import dataclass
from typing import Any

from nli_spark.api import load_model, predict
from nli_spark.models.model import Model


@dataclass(frozen=True)
class _Pyfunc:
    """A model behind MLflow's `pyfunc` interface."""

    model: Model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Return the output of `nli_spark.predict` with `predicted` first, since a Spark UDF keeps that column."""
        # MLflow converts any input to a table, and fills the columns that a UDF was not given with nulls.
        table = model_input.dropna(axis="columns", how="all").rename(columns={0: "text"})
        if table.columns.empty and not model_input.columns.empty:
            table = table.assign(text="")
        if len(table) == 1 and isinstance(table.iloc[0, 0], list):  # as from {"text": ["One.", "Two."]}
            table = table.explode(list(table.columns))
        predictions = predict(
            table, self.model, settings={key: value for key, value in (params or {}).items() if value}
        )
        return predictions[["predicted", *predictions.columns.drop("predicted")]]


def _load_pyfunc(path: str) -> _Pyfunc:
    return _Pyfunc(load_model(path))
