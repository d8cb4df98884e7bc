"""The spark-submit entry point of `nli-spark sweep`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
