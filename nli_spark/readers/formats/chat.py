"""CHAT, TalkBank's format for speech transcripts. All of one learner's turns in a file make one document."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nli_spark.errors import InputError, listing
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.schema import REMARKS

_LINE = re.compile(r"([@*%])([^:\n]*):?\s*(.*)")
# Learner roles in order of priority. The first set that matches any speaker in a file is used.
_LEARNERS = [{"target_adult", "target_child"}, {"learner", "student", "participant", "subject", "informant"}]
_NEVER_LEARNERS = {"investigator", "interviewer", "examiner", "teacher", "media", "environment"}
_ID_FIELDS = ["l2", "corpus", "code", "age", "sex", "group", "ses", "role", "education", "custom"]
# Times, codes in square brackets, pauses, and the repeated sounds of a stutter.
_NOT_WORDS = re.compile(r"\x15[^\x15]*\x15|[•·]\d+_\d+[•·]|\[[^\]]*\]|\([\d.:]+\)|↫[^↫]*↫")
# Fillers, fragments and events; omitted words; unintelligible speech; and symbols that link turns.
_NOT_SAID = re.compile(r"&.*|0\D*|(?:xxx?|yyy?|www)(?:@.*)?|\+[^.?!]*")
_SIGNS_IN_A_WORD = re.compile(r"@.*|\$.*|[():^#<>‹›ˈˌʔ↑↓⌈⌉⌊⌋°∆∇⁎⁇◉▁▔☺∬∮§∙≈≋≡∾Ϋ\x01-\x04]")
_MARKS = str.maketrans({"„": ",", "‡": ",", "_": " ", "+": " "} | dict.fromkeys("⇗↗→↘⇘∞", ""))


def recognises(text: str) -> bool:
    return text.lstrip().startswith("@") and bool(re.search(r"^@(?:Begin|Participants:)", text[:2000], re.MULTILINE))


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    speakers: dict[str, dict[str, str]] = defaultdict(dict)
    turns: dict[str, list[str]] = defaultdict(list)
    for line in re.sub(r"\n[\t ]+", " ", options.decode(data).strip()).split("\n"):  # join continuation lines
        if not line.strip():
            continue
        if not (parts := _LINE.fullmatch(line)):
            raise InputError(f"{listing([line])} starts with none of @, * and %, as lines of CHAT do. Correct it.")
        sign, name, value = parts.groups()
        if sign == "*":
            turns[name].append(_as_spoken(value))
        elif sign == "@":
            for code, cells in _speaker_metadata(name, value):
                speakers[code] |= {column: cell for column, cell in cells.items() if cell}
    roles = {code: speakers[code].get("role", "").lower() for code in turns}
    for number, code in enumerate(_learners(roles, options), start=1):
        text = "\n".join(filter(None, turns[code]))
        about = dict.fromkeys(["name", *_ID_FIELDS]) | speakers[code] | {"code": code}
        yield number, about | {"text": text, REMARKS: "chat"}


def _speaker_metadata(header: str, value: str) -> Iterator[tuple[str, dict[str, str]]]:
    if header == "Participants":
        for code, *names in filter(None, map(str.split, value.split(","))):
            yield code, {"name": " ".join(names[:-1]), "role": "".join(names[-1:])}
    elif header == "ID":
        cells = dict(zip(_ID_FIELDS, map(str.strip, value.split("|")), strict=False))
        yield cells.get("code", ""), cells | {"l2": cells["l2"].partition(",")[0]}
    elif header.startswith("L1 of "):
        yield header.removeprefix("L1 of ").strip(), {"l1": value.strip()}


def _learners(roles: dict[str, str], options: ReadOptions) -> list[str]:
    """Return the codes of the speakers who are learners. `roles` covers only the people who have a turn."""
    wanted = options.file.speakers
    others = [code for code, role in roles.items() if role not in _NEVER_LEARNERS]
    by_role = [[code for code in roles if roles[code] in rank] for rank in _LEARNERS]
    found = [code for code in roles if code in wanted] if wanted else next(filter(None, by_role), None)
    if found or (not wanted and len(others) == 1):
        return found or others
    raise InputError(
        f"it is not clear who the learner is among the speakers of this CHAT transcript: {listing(roles) or 'none'}. "
        "Give the learners' codes with --set read.speakers=CODE,CODE, or move the file away."
    )


def _as_spoken(turn: str) -> str:
    """Return a turn's words as spoken, keeping repetitions and errors but not the transcriber's corrections."""
    parts = re.sub(r"[<>](?<!\+<)", " ", _NOT_WORDS.sub(" ", turn)).split()
    said = [_SIGNS_IN_A_WORD.sub("", part) for part in parts if not _NOT_SAID.fullmatch(part)]
    # An utterance may end in a sign such as +/. for a break.
    text = " ".join(part[-1] if part.startswith("+") else part for part in said).translate(_MARKS)
    return re.sub(r" (?=[.,?!;])", "", " ".join(text.split())) if re.search(r"\w", text) else ""
