"""The spark-submit entry point of `nli-spark versions`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["versions", *sys.argv[1:]])
