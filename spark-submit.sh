#!/usr/bin/env bash
# Usage: ./spark-submit.sh [spark-submit options] [--env PACKED_ENVIRONMENT] JOB [job options]
# Runs jobs/JOB.py under the real spark-submit: that of $SPARK_HOME if it is set, else PySpark's own.
set -euo pipefail

project=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=${NLI_SPARK_PYTHON:-$project/.venv/bin/python}
if ! command -v "$python" >/dev/null; then
    echo "nli-spark: There is no Python at $python. Run 'make setup', or set NLI_SPARK_PYTHON." >&2
    exit 2
fi

export PYTHONPATH=$project${PYTHONPATH:+:$PYTHONPATH}
# Java prints this banner at every start of Spark, and has no switch for it.
exec "$python" -m nli_spark.cli.submit "$project" "$@" \
    2> >(trap '' INT; grep --line-buffered -v '^WARNING: Using incubator modules' >&2)
