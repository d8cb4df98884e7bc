"""The spark-submit entry point of `nli-spark ngrams`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["ngrams", *sys.argv[1:]])
