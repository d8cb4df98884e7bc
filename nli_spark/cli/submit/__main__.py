import os
import sys
from pathlib import Path

from nli_spark import cli
from nli_spark.cli.submit.command import build_submit_command
from nli_spark.cli.submit.options import split_at_job
from nli_spark.runners.spark.installed import installed_build, require_launcher, require_supported, spark_home
from nli_spark.runners.spark.java import ensure_java

project, *arguments = sys.argv[1:]
spark_options, job_arguments = split_at_job(arguments)
if not job_arguments or job_arguments[0] not in cli.JOBS or {"-h", "--help"} & set(job_arguments):
    cli.main(job_arguments)  # help and usage errors need no JVM
with cli.reporting_errors():
    require_launcher()
    require_supported(installed_build().spark)
    ensure_java()
    argv, environment = build_submit_command(Path(project), spark_options, job_arguments)
    os.execve(argv[0], argv, os.environ | environment | {"SPARK_HOME": str(spark_home())})
