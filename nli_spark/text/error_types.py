"""Classifies a text's edits as errors, each with what was written, its correction and an error type."""

import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

from nli_spark.text.edits import TYPOGRAPHY, Edit, untokenised
from nli_spark.text.words import INVISIBLE_CHARACTERS, words

_CAMBRIDGE_CODES = {
    "AS": "argument structure", "CE": "compound error", "CL": "collocation", "ID": "idiom", "L": "register",
    "M": "missing words", "R": "replaced words", "S": "spelling", "SA": "American spelling", "SX": "confused spelling",
    "TV": "verb tense", "U": "unnecessary words", "W": "word order", "X": "negation",
}  # fmt: skip
_CAMBRIDGE_OPERATIONS = {
    "M": "missing {}", "U": "unnecessary {}", "R": "replaced {}", "F": "{} form", "D": "{} derivation",
    "I": "{} inflection", "AG": "{} agreement", "C": "{} countability",
}  # fmt: skip
_CAMBRIDGE_CLASSES = {
    "A": "pronoun", "C": "conjunction", "D": "determiner", "J": "adjective", "N": "noun", "P": "punctuation",
    "Q": "quantifier", "T": "preposition", "V": "verb", "Y": "adverb",
}  # fmt: skip
_ERRANT_OPERATIONS = {"M": "missing", "U": "unnecessary", "R": "replaced"}
_ERRANT_CATEGORIES = {
    "ADJ": "adjective", "ADV": "adverb", "CONJ": "conjunction", "CONTR": "contraction", "DET": "determiner",
    "FORM": "form", "INFL": "inflection", "MORPH": "derivation", "NOUN": "noun", "NUM": "number", "ORTH": "orthography",
    "OTHER": "words", "PART": "particle", "POSS": "possessive", "PREP": "preposition", "PRON": "pronoun",
    "PUNCT": "punctuation", "SPELL": "spelling", "SVA": "agreement", "TENSE": "tense", "VERB": "verb",
    "WO": "word order",
}  # fmt: skip
# Function words by language and word class. A word in two classes is listed under the more common one.
_FUNCTION_WORDS = {
    "English": {
        "determiner": "a an the this these those my your his her its our their some any no each every either neither "
        "another much many several such",
        "preposition": "of in to for with on at by from about into over after under between through during without "
        "before among against around behind since until towards within across near above below along onto upon",
        "pronoun": "i you he she it we they me him us them myself yourself himself herself itself ourselves themselves "
        "who whom whose which what something anything nothing everything someone anyone everyone somebody nobody",
        "conjunction": "and or but because if that although though while whereas unless whether nor than as when",
        "auxiliary": "be am is are was were been being have has had do does did will would can could shall should may "
        "might must don't doesn't didn't can't won't wouldn't couldn't isn't wasn't",
    },
    "Spanish": {
        "determiner": "el la los las un una unos unas este esta estos estas ese esa esos esas aquel aquella mi mis tu "
        "tus su sus nuestro nuestra nuestros nuestras cada algún alguna algunos algunas ningún ninguna",
        "preposition": "a al de del en con por para sin sobre entre hasta desde hacia durante contra según tras ante",
        "pronoun": "yo tú él ella nosotros nosotras vosotros ellos ellas usted ustedes me te se nos os le les lo mí ti "
        "esto eso quien quienes cual cuales algo nada alguien nadie",
        "conjunction": "y e o u pero sino que porque si aunque ni cuando mientras como pues",
        "auxiliary": "ser soy eres es somos son era eran éramos fue fueron fui sido sea sería estar estoy estás está "
        "estamos están estaba estaban estuvo estuve haber he has ha hemos han hay había habían hubo",
    },
    "German": {
        "determiner": "der die das den dem des ein eine einen einem einer eines kein keine keinen keinem keiner mein "
        "meine meinen meinem meiner dein deine deinen deinem deiner seine seinen seinem seiner ihre ihren ihrem ihrer "
        "unser unsere unseren dieser diese dieses diesen diesem jeder jede jedes jeden",
        "preposition": "in im ins an am auf aus bei beim mit nach von vom zu zum zur für durch gegen ohne um über "
        "unter vor hinter neben zwischen seit bis wegen",
        "pronoun": "ich du er sie es wir ihr mich dich sich uns euch mir dir ihm ihn ihnen man etwas nichts wer was",
        "conjunction": "und oder aber sondern denn dass weil wenn ob obwohl als damit",
        "auxiliary": "sein bin bist ist sind seid war waren haben habe hast hat habt hatte werden werde wirst wird "
        "wurde würde kann kannst können muss musst müssen soll sollen will willst wollen möchte",
    },
    "Italian": {
        "determiner": "il lo la i gli le un uno una questo questa questi queste quel quella mio mia miei mie tuo tua "
        "suo sua nostro nostra vostro vostra ogni qualche",
        "preposition": "di a da in con su per tra fra del della dei delle dello degli al alla ai alle dal dalla nel "
        "nella nei nelle sul sulla senza",
        "pronoun": "io tu lui lei noi voi loro mi ti si ci vi ne me te li chi cui qualcosa niente",
        "conjunction": "e ed o ma che perché se quando mentre però come",
        "auxiliary": "essere sono sei è siamo siete era erano stato stata sarà avere ho hai ha abbiamo avete hanno",
    },
    "French": {
        "determiner": "le la les un une des ce cet cette ces mon ma mes ton ta tes son sa ses notre nos votre vos leur "
        "leurs chaque",
        "preposition": "à au aux de du en dans sur sous avec sans pour par chez vers entre pendant depuis contre",
        "pronoun": "je tu il elle on nous vous ils elles me te se moi toi lui eux y qui dont cela ça rien",
        "conjunction": "et ou mais que car si quand parce comme donc ni",
        "auxiliary": "être suis es est sommes êtes sont était étaient été sera avoir ai as a avons avez ont avait",
    },
}
_MIN_FUNCTION_WORD_SHARE = 0.15
EMPTY_SYMBOL, UNKNOWN_CORRECTION = "∅", "?"
_MIN_MISSPELLING_SIMILARITY = 0.7
_MIN_STEM_LENGTH = 3


def describe_error_code(code: str) -> str:
    """Describe a Cambridge or ERRANT error code in words. Return the empty string for any other code."""
    operation, *categories = code.split(":")
    if categories and operation in _ERRANT_OPERATIONS and set(categories) <= _ERRANT_CATEGORIES.keys():
        return " ".join([_ERRANT_OPERATIONS[operation], *map(_ERRANT_CATEGORIES.__getitem__, categories)])
    if code not in _CAMBRIDGE_CODES and code[:-1] in _CAMBRIDGE_OPERATIONS and code[-1] in _CAMBRIDGE_CLASSES:
        return _CAMBRIDGE_OPERATIONS[code[:-1]].format(_CAMBRIDGE_CLASSES[code[-1]])
    return _CAMBRIDGE_CODES.get(code, "")


def function_word_classes(text: str) -> Mapping[str, str]:
    """Map function words to their classes, in the language whose lists cover the most words of the text.

    The mapping is empty if the text seems to be in none of the listed languages.
    """
    text_words = words(text)
    n_matches = {language: sum(word in _word_classes(language) for word in text_words) for language in _FUNCTION_WORDS}
    language = max(n_matches, key=n_matches.__getitem__)
    return _word_classes(language) if n_matches[language] > _MIN_FUNCTION_WORD_SHARE * len(text_words) else {}


@cache
def _word_classes(language: str) -> dict[str, str]:
    return {
        word: word_class for word_class, word_list in _FUNCTION_WORDS[language].items() for word in word_list.split()
    }


class WritingError(NamedTuple):
    """A writer's error at `text[start:end]`, with its correction and its type. It is not an exception."""

    start: int
    end: int
    original: str
    correction: str
    type: str

    @property
    def display_text(self) -> str:
        return f"{self.original or EMPTY_SYMBOL} → {self.correction or EMPTY_SYMBOL}"

    @property
    def normalised_edit(self) -> str:
        """Return `display_text` in lower case, unless the error is one of capitalisation."""
        return self.display_text if self.original.lower() == self.correction.lower() else self.display_text.lower()


def classify_errors(text: str, edits: list[Edit]) -> Iterator[WritingError]:
    """Yield an error for each edit, deriving its type if the corpus gives none.

    Changes of white space or typography alone are skipped. So is an untyped change of case directly after an insertion
    or deletion, which only moves the capital.
    """
    classes = function_word_classes(text) if not all(edit.type for edit in edits) else {}
    gap_end = -1
    for edit in edits:
        wrong = _normalise(text[edit.start : edit.end])
        right = UNKNOWN_CORRECTION if edit.correction is None else _normalise(edit.correction)
        is_moved_capital = not edit.type and edit.start == gap_end and wrong.lower() == right.lower()
        gap_end = edit.end if bool(wrong) != bool(right) else -1
        if wrong != right and not is_moved_capital and edit.type != TYPOGRAPHY:
            derived_type = "not corrected" if edit.correction is None else _derive_type(wrong, right, classes)
            yield WritingError(edit.start, edit.end, wrong, right, edit.type or derived_type)


def _normalise(passage: str) -> str:
    return untokenised(" ".join(unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", passage)).split()))


def _derive_type(wrong: str, right: str, classes: Mapping[str, str]) -> str:
    if not wrong:
        return f"missing {_word_class(right, classes)}"
    if not right:
        return f"unnecessary {_word_class(wrong, classes)}"
    if wrong.lower() == right.lower():
        return "capitals"
    wrong_class, right_class = _word_class(wrong, classes), _word_class(right, classes)
    old, new = _bare_letters(wrong), _bare_letters(right)
    if old and old == new:  # an accent, a doubled letter, a hyphen or a space
        return "spelling"
    if "words" in (wrong_class, right_class):
        return "word order" if sorted(words(wrong)) == sorted(words(right)) else "replaced words"
    if wrong_class in ("content word", "word"):
        stem_length = Prefix.similarity(old, new)
        ends_alike = Postfix.similarity(old[stem_length:], new[stem_length:]) > 1
        if (
            stem_length >= max(_MIN_STEM_LENGTH, min(len(old), len(new)) / 2)
            and not ends_alike
            and right_class == wrong_class
        ):
            return "replaced ending"
        if Indel.normalized_similarity(old, new) >= _MIN_MISSPELLING_SIMILARITY:
            return "spelling"
    return f"replaced {right_class}"


def _word_class(passage: str, classes: Mapping[str, str]) -> str:
    passage_words = words(passage)
    if len(passage_words) != 1:
        return "words" if passage_words else "punctuation"
    return classes.get(passage_words[0], "content word") if classes else "word"


def _bare_letters(passage: str) -> str:
    letters = filter(str.isalnum, unicodedata.normalize("NFD", passage.lower()))
    return "".join(letter for letter, _ in groupby(letters))
