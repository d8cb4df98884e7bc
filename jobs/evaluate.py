"""The spark-submit entry point of `nli-spark evaluate`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
