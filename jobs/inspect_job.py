"""The spark-submit entry point of `nli-spark inspect`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["inspect", *sys.argv[1:]])
