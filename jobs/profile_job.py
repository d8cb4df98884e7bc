"""The spark-submit entry point of `nli-spark profile`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["profile", *sys.argv[1:]])
