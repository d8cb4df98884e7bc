"""The spark-submit entry point of `nli-spark retrain`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["retrain", *sys.argv[1:]])
