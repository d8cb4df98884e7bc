"""The spark-submit entry point of `nli-spark release`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["release", *sys.argv[1:]])
