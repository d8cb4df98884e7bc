"""Reference-counted changes to a caller's session, which last as long as any of our calls is using it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import RLock

_lock = RLock()
_reference_counts: Counter[Hashable] = Counter()
_undo_stacks: dict[Hashable, ExitStack] = {}


@contextmanager
def reference_counted_change(key: Hashable, change: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Apply `change` when the first thread enters a block with this key, and undo it when the last one leaves."""
    with _lock:
        if not _reference_counts[key]:
            stack = ExitStack()
            stack.enter_context(change())
            _undo_stacks[key] = stack
        _reference_counts[key] += 1
    try:
        yield
    finally:
        with _lock:
            _reference_counts[key] -= 1
            if not _reference_counts[key]:
                del _reference_counts[key]
                _undo_stacks.pop(key).close()
