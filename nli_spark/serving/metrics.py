"""Prometheus metrics. The shares cover the predictions that the current model version has made in this process."""

from collections import Counter as Tally
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from nli_spark.models.model import Model
from nli_spark.models.provenance import training_flag_shares, training_label_shares
from nli_spark.models.scoring import FLAGS
from nli_spark.serving.predictions import Answer
from nli_spark.serving.reloading import ModelReloader


class Metrics:
    """The server's counters and latency histogram, and a collector that derives shares from the counts."""

    def __init__(self, reloader: ModelReloader) -> None:
        self._reloader = reloader
        self._registry = registry = CollectorRegistry()
        self._predictions = Counter(
            "nli_answers", "Texts scored, by their answer.", ["version", "l1"], registry=registry
        )
        self._flags = Counter("nli_flags", "Texts that raised a flag.", ["version", "flag"], registry=registry)
        self.seconds = Histogram("nli_predict_seconds", "How long /predict took.", registry=registry)
        self._tally: Tally[tuple[str, str, str]] = Tally()
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, model: Model, predictions: Sequence[Answer]) -> None:
        for prediction in predictions:
            self._predictions.labels(model.version, prediction.predicted or "").inc()
            self._tally[model.version, "l1", prediction.predicted or ""] += 1
            for flag in prediction.flags:
                self._flags.labels(model.version, flag).inc()
                self._tally[model.version, "flag", flag] += 1

    def collect(self) -> Iterator[Metric]:
        model = self._reloader.model
        by_label = {label: self._tally[model.version, "l1", label] for label in model.labels}
        n_predicted = sum(by_label.values())
        n_texts = n_predicted + self._tally[model.version, "l1", ""]
        gauges = [
            (
                "l1_share",
                "l1",
                "The share of the predictions that name each L1.",
                {label: count / max(n_predicted, 1) for label, count in by_label.items()},
            ),
            ("l1_training_share", "l1", "Each L1's share of the training texts.", training_label_shares(model)),
            (
                "flag_share",
                "flag",
                "The share of the texts that have each flag.",
                {flag: self._tally[model.version, "flag", flag] / max(n_texts, 1) for flag in FLAGS},
            ),
            (
                "flag_training_share",
                "flag",
                "The share of the training texts that have each flag.",
                training_flag_shares(model),
            ),
        ]
        for name, key, description, shares in gauges:
            gauge = GaugeMetricFamily(f"nli_{name}", description, labels=["version", key])
            for value, share in shares.items():
                gauge.add_metric([model.version, value], share)
            yield gauge
        yield GaugeMetricFamily("nli_stale", "1 if the loaded model is out of date.", self._reloader.is_stale)

    def as_text(self) -> bytes:
        return generate_latest(self._registry)
