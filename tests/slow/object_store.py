"""Starts MinIO and configures its clients. The connector has static keys and no other credentials provider."""

from contextlib import contextmanager
from types import SimpleNamespace

from nli_spark.storage import conda
from nli_spark.storage.home import ensure_downloaded
from tests.slow.services import THIS_MACHINE, hadoop_jars, service

KEY, SECRET, REGION = "tester", "only-for-this-test", "us-east-1"


def minio_program():
    return ensure_downloaded("minio", lambda prefix: conda.install(["minio-server"], prefix, "")) / "bin" / "minio"


def connector_jars():
    return hadoop_jars("hadoop-aws")


@contextmanager
def object_store(log, port, on=THIS_MACHINE):
    """Run MinIO, and yield the `properties` for Spark and the `client` arguments for PyArrow."""
    address = f"{on.address}:{port}"
    command = [minio_program(), "server", "--address", address, "--certs-dir", "certs", "data"]
    variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    s3a = {
        "endpoint": f"http://{address}",
        "endpoint.region": REGION,
        "path.style.access": "true",
        "access.key": KEY,
        "secret.key": SECRET,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    properties = {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()} | {
        **{f"spark.{role}.extraClassPath": f"{connector_jars()}/*" for role in ("driver", "executor")},
        "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    }
    client = {
        "access_key": KEY,
        "secret_key": SECRET,
        "region": REGION,
        "endpoint_override": f"http://{address}",
        "allow_bucket_creation": True,
    }
    with service(command, log, "API:", on, **variables):
        yield SimpleNamespace(properties=properties, client=client)
