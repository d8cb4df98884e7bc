"""The command line: `nli-spark JOB ...`."""

import atexit
import gc
import io
import json
import os
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import click

from nli_spark.cli import options
from nli_spark.cli.jobs import JOBS
from nli_spark.errors import InputError
from nli_spark.runners.interrupts import ending_on_signals
from nli_spark.runners.spark.failures import SparkError, extract_cause
from nli_spark.version import __version__

# At the default threshold of 700, a small job spends a tenth of its time scanning imported modules for garbage.
_OBJECTS_PER_COLLECTION = 100_000


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="nli-spark")
def commands() -> None:
    """Native Language Identification on Apache Spark. Start with: nli-spark demo"""


def _run(name: str, /, study: str | None, as_json: bool = False, **params: Any) -> int:
    from nli_spark.cli.terminal import show
    from nli_spark.commands.job import import_job_module, load_job
    from nli_spark.commands.run import open_run
    from nli_spark.feedback.display import showing_progress

    job = load_job(name)
    with (
        _with_standard_input(job_overrides(name, params)) as overrides,
        showing_progress(),
        open_run(job, overrides, study) as run,
    ):
        outcome = import_job_module(name).main(run)
    if as_json:
        click.echo(json.dumps(outcome.json_data, indent=2))
    else:
        show(run.study.title, outcome, run.journal)
    if outcome.after_display:
        outcome.after_display()
    return outcome.exit_status


def job_overrides(name: str, params: dict[str, Any]) -> dict[str, Any]:
    """Convert the parsed options of the job `name` to overrides with dotted keys."""
    return JOBS[name].adjust_overrides(options.to_overrides(params))


@contextmanager
def _with_standard_input(overrides: dict[str, Any]) -> Iterator[dict[str, Any]]:
    paths = overrides.get("corpus")
    if not (isinstance(paths, tuple | list) and "-" in paths):
        yield overrides
        return
    with TemporaryDirectory(prefix="nli-spark-") as folder:
        piped = Path(folder, "stdin.txt")
        piped.write_bytes(sys.stdin.buffer.read())
        yield overrides | {"corpus": [str(piped) if path == "-" else path for path in paths]}


for _name, _command in JOBS.items():
    _add_flags = options.combine(
        *_command.flags, options.study_flags if _command.omits_shared_flags else options.shared_flags
    )
    _example = f"Example: nli-spark {_name} {_command.example}"
    commands.command(_name, help=_command.help, epilog=_example)(_add_flags(partial(_run, _name)))


@commands.command(epilog="Example: nli-spark pack-env --out environment.tar.gz")
@click.option("--out", metavar="FILE", required=True, help="The .tar.gz file to write.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier output.")
def pack_env(out: str, overwrite: bool) -> None:
    """Pack the Python environment for use on a cluster.

    The archive holds Python, its packages and spaCy's pipelines, and is given to `spark-submit.sh --env`.
    """
    from nli_spark.feedback.display import showing_progress
    from nli_spark.runners.spark.packing import pack_environment

    with showing_progress():
        pack_environment(out, overwrite=overwrite)
    click.echo(f"Output saved to {out}.")


@commands.command(epilog="Example: nli-spark setup")
@click.option("--java", is_flag=True, help="Download Java now, unless this machine has a version that Spark can use.")
def setup(java: bool) -> None:
    """Install spaCy's English pipeline. Java is fetched when Spark is first needed."""
    from nli_spark.annotation.spacy_pipeline import ensure_default_model
    from nli_spark.feedback.display import showing_progress
    from nli_spark.runners.spark.java import ensure_java

    with showing_progress():
        ensure_default_model()
        if java:
            ensure_java()


def main(arguments: list[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # cron's locale may be unable to encode a label
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(_skip_the_last_collection)
    with reporting_errors(), ending_on_signals():
        status = commands.main(arguments, "nli-spark", standalone_mode=False)
    sys.exit(status)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Report any error in one line, and exit with status 2 for bad input or usage and 1 for anything else."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        _fail(f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'nli-spark'} --help`.", 2)
    except InputError as error:
        _fail(str(error), 2)
    except (click.Abort, KeyboardInterrupt):
        _fail("Interrupted.", 1)
    except Exception as error:
        if os.environ.get("NLI_SPARK_DEBUG"):
            traceback.print_exc()
            click.echo(getattr(error, "details", ""), err=True)
        _fail(_error_message(error), 1)


def _error_message(error: Exception) -> str:
    text = str(error).strip()
    if isinstance(error, MemoryError | BrokenExecutor):
        return "Out of memory, or a worker process was killed. Pass --runner spark, or use a sample or shorter n-grams."
    if "OutOfMemoryError" in text:
        return "Out of memory. Give Spark more memory, as in --set spark.driver.memory=8g, or mine shorter n-grams."
    if "No space left on device" in text:
        return "A disk is full. Free some space where the output and --scratch are, and run this again."
    kind = "" if isinstance(error, SparkError) else f"{type(error).__name__}: "
    return f"{kind}{extract_cause(text) if kind else text} (NLI_SPARK_DEBUG=1 shows the traceback)"


def _fail(message: str, status: int) -> NoReturn:
    from nli_spark.errors import escape_controls

    click.echo(f"nli-spark: {escape_controls(message)}", err=True)
    sys.exit(status)


def _skip_the_last_collection() -> None:
    if "torch" not in sys.modules:  # see language_models/network.py
        gc.freeze()
