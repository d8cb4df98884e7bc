"""Reference-counted changes to a caller's session, which last as long as any of our calls is using it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import RLock

_lock = RLock()
_users: Counter[Hashable] = Counter()
_changes: dict[Hashable, ExitStack] = {}


@contextmanager
def reference_counted_change(key: Hashable, change: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Apply `change` when the first thread enters a block with this key, and undo it when the last one leaves."""
    with _lock:
        if not _users[key]:
            stack = ExitStack()
            stack.enter_context(change())
            _changes[key] = stack
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                _changes.pop(key).close()
