"""The implementation of `spark-submit.sh [spark-submit options] JOB ...`."""
