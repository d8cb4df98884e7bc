"""A nightly `retrain` for Airflow 3. Change the paths, and put this file in your DAGs folder."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

# In client deploy mode the job's own exit status comes back. YARN's cluster mode turns every failure into 1.
COMMAND = (
    "/opt/nli-spark/spark-submit.sh --properties-file /opt/nli-spark/conf/yarn.conf --deploy-mode client "
    "--env hdfs:///nli/environment.tar.gz "
    "retrain hdfs:///nli/essays --registry hdfs:///nli/registry --scratch hdfs:///tmp --cache hdfs:///nli/cache"
)

with DAG("nli_spark_retrain", start_date=datetime(2026, 1, 1, tzinfo=UTC), schedule="30 2 * * *", catchup=False):
    BashOperator(
        task_id="retrain",
        bash_command=COMMAND,
        skip_on_exit_code=3,  # not promoted: the old model still serves, and a retry would say the same
        retries=2,
        retry_delay=timedelta(minutes=10),
    )
