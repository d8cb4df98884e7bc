"""The spark-submit entry point of `nli-spark prune`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["prune", *sys.argv[1:]])
