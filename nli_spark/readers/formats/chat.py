"""CHAT, TalkBank's format for speech transcripts. All of one learner's turns in a file make one document."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.schema import REMARKS_COLUMN

_LINE = re.compile(r"([@*%])([^:\n]*):?\s*(.*)")
# Learner roles in order of priority. The first set that matches any speaker in a file is used.
_LEARNER_ROLES = [{"target_adult", "target_child"}, {"learner", "student", "participant", "subject", "informant"}]
_NON_LEARNER_ROLES = {"investigator", "interviewer", "examiner", "teacher", "media", "environment"}
_ID_FIELDS = ["l2", "corpus", "code", "age", "sex", "group", "ses", "role", "education", "custom"]
# Times, codes in square brackets, pauses, and the repeated sounds of a stutter.
_TRANSCRIPTION_CODES = re.compile(r"\x15[^\x15]*\x15|[•·]\d+_\d+[•·]|\[[^\]]*\]|\([\d.:]+\)|↫[^↫]*↫")
# An utterance, some words or one word may be marked as being in another language, which the mark may name.
_UTTERANCE_LANGUAGE = re.compile(r"\[- *([^\]]*?) *\]")
_WORDS_LANGUAGE = re.compile(
    r"(?:<[^<>]*>|(?<!\S)\S+) *\[@s(?::([\w&+]+))?\]"
    r"|(?<![^\s<])[^\s<@]+@s\b(?::([\w&+]+))?(?:\$\w+)?"
)
_OVERLAP_NUMBER = re.compile(r"(?<=[⌈⌉⌊⌋])[1-9](?!\d)")
# Fillers, fragments and events; omitted words; unintelligible speech; and symbols that link turns.
_NON_SPEECH_TOKEN = re.compile(r"&.*|0\D*|(?:xxx?|yyy?|www)(?:@.*)?|\+[^.?!]*")
_IN_WORD_SYMBOLS = re.compile(r"@.*|\$.*|[():^#<>‹›ˈˌʔ↑↓⌈⌉⌊⌋°∆∇⁎⁇◉▁▔☺∬∮§∙≈≋≡∾Ϋ\x01-\x04]")
_SYMBOL_REPLACEMENTS = str.maketrans({"„": ",", "‡": ",", "_": " ", "+": " "} | dict.fromkeys("⇗↗→↘⇘∞", ""))


def recognises(text: str) -> bool:
    return text.lstrip().startswith("@") and bool(re.search(r"^@(?:Begin|Participants:)", text[:2000], re.MULTILINE))


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    speakers: dict[str, dict[str, str]] = defaultdict(dict)
    turns: dict[str, list[str]] = defaultdict(list)
    main_language = ""
    for line in re.sub(r"\n[\t ]+", " ", options.decode(data).strip()).split("\n"):  # join continuation lines
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InputError(
                f"{quote_list([line])} does not start with @, * or %, as every line of a CHAT transcript must. "
                "Correct it."
            )
        prefix, name, value = match.groups()
        if prefix == "*":
            turns[name].append(value)
        elif name == "Languages":
            main_language = re.split(r"[\s,]", value)[0]
        elif prefix == "@":
            for code, cells in _speaker_metadata(name, value):
                speakers[code] |= {column: cell for column, cell in cells.items() if cell}
    roles = {code: speakers[code].get("role", "").lower() for code in turns}
    for row, code in enumerate(_learner_codes(roles, options), start=1):
        target = _target_language(turns[code], main_language, speakers[code].get("l1"))
        kept_turns = [_in_language(turn, target, main_language) for turn in turns[code]]
        text = "\n".join(filter(None, map(_spoken_text, kept_turns)))
        metadata = dict.fromkeys(["name", *_ID_FIELDS]) | speakers[code] | {"code": code}
        yield (
            row,
            metadata | {"text": text, REMARKS_COLUMN: "chat" if kept_turns == turns[code] else "chat other-language"},
        )


def _speaker_metadata(header: str, value: str) -> Iterator[tuple[str, dict[str, str]]]:
    if header == "Participants":
        for code, *names in filter(None, map(str.split, value.split(","))):
            yield code, {"name": " ".join(names[:-1]), "role": "".join(names[-1:])}
    elif header == "ID":
        cells = dict(zip(_ID_FIELDS, map(str.strip, value.split("|")), strict=False))
        yield cells.get("code", ""), cells | {"l2": cells["l2"].partition(",")[0]}
    elif header.startswith("L1 of "):
        yield header.removeprefix("L1 of ").strip(), {"l1": value.strip()}


def _learner_codes(roles: dict[str, str], options: ReadOptions) -> list[str]:
    """Return the codes of the speakers who are learners. `roles` covers only the people who have a turn."""
    requested = options.file.speakers
    candidates = [code for code, role in roles.items() if role not in _NON_LEARNER_ROLES]
    by_role = [[code for code in roles if roles[code] in tier] for tier in _LEARNER_ROLES]
    learners = [code for code in roles if code in requested] if requested else next(filter(None, by_role), None)
    if learners or (not requested and len(candidates) == 1):
        return learners or candidates
    if not roles:
        raise InputError("no speaker has a turn in this CHAT transcript. Move the file out of the folder.")
    raise InputError(
        "it is not clear who the learner is among the speakers of this CHAT transcript: "
        f"{quote_list(roles)}. Give the learners' codes with --set read.speakers=CODE,CODE, or move the "
        "file away."
    )


def _target_language(turns: list[str], main_language: str, l1: str | None) -> str:
    """Return the transcript's main language, unless that is the speaker's L1 and utterances are marked as another."""
    marks = Counter(mark for turn in turns for mark in _UTTERANCE_LANGUAGE.findall(turn) if mark != main_language)
    return marks.most_common(1)[0][0] if marks and l1 == main_language else main_language


def _in_language(turn: str, target: str, main_language: str) -> str:
    """Remove what is in another language than `target`. In a learner's speech that is usually the L1 itself."""
    precode = _UTTERANCE_LANGUAGE.search(turn)
    if (precode[1] if precode else main_language) != target:
        return ""
    return _WORDS_LANGUAGE.sub(lambda match: match[0] if target in match.groups() else "", turn)


def _spoken_text(turn: str) -> str:
    """Return a turn's words as spoken, keeping repetitions and errors but not the transcriber's corrections."""
    tokens = re.sub(r"[<>](?<!\+<)", " ", _TRANSCRIPTION_CODES.sub(" ", _OVERLAP_NUMBER.sub("", turn))).split()
    words = [_IN_WORD_SYMBOLS.sub("", token) for token in tokens if not _NON_SPEECH_TOKEN.fullmatch(token)]
    # An utterance may end in a sign such as +/. for a break.
    text = " ".join(word[-1] if word.startswith("+") else word for word in words).translate(_SYMBOL_REPLACEMENTS)
    return re.sub(r" (?=[.,?!;])", "", " ".join(text.split())) if re.search(r"\w", text) else ""
