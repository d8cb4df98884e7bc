"""The spark-submit entry point of `nli-spark select`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["select", *sys.argv[1:]])
