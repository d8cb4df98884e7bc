"""The spark-submit entry point of `nli-spark demo`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])
