"""The Spark runner, and all that it takes to start Spark and to ship code to it."""
