"""The spark-submit entry point of `nli-spark annotate`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["annotate", *sys.argv[1:]])
