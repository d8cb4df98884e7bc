"""The error that users are meant to see, and help with wording it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The message is one line that gives the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    names = [str(item) for item in items]
    shown = ", ".join(repr(name if len(name) <= 60 else name[:57] + "...") for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def nearest(word: str, choices: Iterable[str]) -> str:
    return get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """Raise again an InputError that Spark has wrapped in a task's traceback."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        wrapped = re.search(r"nli_spark\.errors\.InputError: (.+)", str(error))
        if wrapped:
            raise InputError(wrapped[1]) from None
        raise
