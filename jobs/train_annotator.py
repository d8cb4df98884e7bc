"""The spark-submit entry point of `nli-spark train-annotator`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["train-annotator", *sys.argv[1:]])
