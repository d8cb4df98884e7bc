"""Runs the command line, and sends itself SIGKILL at a log message or file operation. Usage: dying.py WHEN JOB..."""

import logging
import os
import signal
import sys
from pathlib import Path

from nli_spark import cli
from nli_spark.feedback import progress

when, *arguments = sys.argv[1:]


def kill_if_matching(text):
    if when in text:
        os.kill(os.getpid(), signal.SIGKILL)


class KillingHandler(logging.Handler):
    def emit(self, record):
        kill_if_matching(record.getMessage())


def audit(event, details):
    if event in ("open", "os.link", "os.remove") and isinstance(details[0], str | os.PathLike):
        path = Path(details[0])
        kill_if_matching(f"{event} {'draft' if path.parent.match('registry/tmp') else path.name}")


progress.logger.setLevel("DEBUG")
progress.logger.addHandler(KillingHandler())
sys.addaudithook(audit)
cli.main(arguments)
