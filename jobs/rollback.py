"""The spark-submit entry point of `nli-spark rollback`."""

import sys

from nli_spark.cli import main

if __name__ == "__main__":
    main(["rollback", *sys.argv[1:]])
