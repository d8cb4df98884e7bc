"""One thing that an audit has found."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    details: Any
    is_warning: bool = True
    allowance: str = ""  # if the jobs that learn refuse it, the value of `allow` that lets them go on
