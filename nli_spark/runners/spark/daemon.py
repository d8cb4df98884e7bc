"""PySpark's worker daemon, made quicker for local runs (spark.python.daemon.module).

Spark puts its Python code on each worker's path as zip files. They hold no bytecode, so every worker
compiles PySpark anew, and Python 3.11 reads their index again before every task, at about 0.15 s a time.
"""

import gc
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def _use_installed_pyspark() -> None:
    """Remove Spark's zip archives from `sys.path`, so that the installed PySpark is imported.

    This is done only if the archives belong to that installation, since another version would not work.
    """
    archives = [Path(entry) for entry in sys.path if Path(entry).name == "pyspark.zip"]
    for home in (archive.parents[2] for archive in archives):
        if str(home.parent) in sys.path:
            sys.path[:] = [entry for entry in sys.path if not Path(entry).is_relative_to(home)]
    sys.path_importer_cache.clear()


if __name__ == "__main__":
    _use_installed_pyspark()
    # Import these once here instead of in each forked worker. If one is missing, the task will report it.
    for name in ("pyspark.worker", "pandas", "nli_spark.runners.interface"):
        with suppress(ImportError):
            import_module(name)
    # The daemon collects garbage after every task; freezing makes it skip the libraries' objects.
    gc.freeze()
    import_module("pyspark.daemon").manager()
