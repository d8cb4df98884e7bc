"""The HTTP server of `nli-spark serve`: a prediction API, and pages to explore a run. It needs the `serve` extra."""
