"""The placeholders that anonymisers substitute for names, such as @PERSON1, <name> or *CITY*.

Models that mask names depend on this pattern. A change to it needs a new model format version.
"""

import regex

_ENTITY_TYPES = (
    "name|surname|person|per|location|loc|place|city|town|country|address|org|organi[sz]ation|company|school|university"
    "|date|birth|age|number|phone|e-?mail|url|user|redacted|removed|anon|anonymi[sz]ed|pseudonym"
)
_LABEL = rf"(?i:(?:[a-z]+[ _-]|first|last|full|user)?(?:{_ENTITY_TYPES})(?:[ _-][a-z]+)?[ _:-]?\d*)"
# These patterns must be valid in both RE2 and `regex`.
PLACEHOLDER_PATTERNS = [
    r"\B@[A-Z]{2,}\d+\b",
    rf"\B@(?:{_ENTITY_TYPES.upper()})\b",
    *(rf"{opening}+{_LABEL}{closing}+" for opening, closing in [("<", ">"), (r"\[", r"\]"), (r"\{", r"\}")]),
    *(rf"{mark}+{_LABEL}{mark}+" for mark in (r"\*", "#", "%", "__")),
    rf"\b(?:[A-Z]+_)*(?:{_ENTITY_TYPES.upper()})(?:_[A-Z]+)*_?\d+\b",
    r"\bX{3,}\b",
]
PLACEHOLDER = "|".join(PLACEHOLDER_PATTERNS)
_PLACEHOLDER = regex.compile(PLACEHOLDER, regex.ASCII)
_NON_SPACE_RUN = regex.compile(r"\S+")


def replace_placeholders(text: str, mask: str) -> str:
    """Replace each space-separated part of a placeholder with `mask`, so that other words keep their positions."""
    return _PLACEHOLDER.sub(lambda match: _NON_SPACE_RUN.sub(mask, match[0]), text)
