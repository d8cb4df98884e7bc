"""The Spark runner, and the code that starts Spark and ships this package to its executors."""
