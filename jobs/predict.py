"""The spark-submit entry point of `nli-spark predict`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
