"""`spark-submit.sh [spark-submit options] JOB ...`"""
