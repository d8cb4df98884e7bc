"""Uses function words to detect texts that are clearly not in a pipeline's language."""

from importlib import import_module

# Function words make up about half of a text in their own language, and a tenth of one in another.
MIN_FUNCTION_WORD_SHARE = 0.2
MIN_WORDS = 20
# These cannot be checked, as the word tokeniser segments them differently from their lists of function words.
_UNCHECKED_LANGUAGES = {"zh", "ja", "ko", "th", "vi", "xx"}


def foreign_share(texts: list[list[str]], language: str, *, default: float) -> float:
    """Return the fraction of the texts that are clearly in another language, or `default` if it cannot be told."""
    try:
        function_words = import_module(f"spacy.lang.{language}.stop_words").STOP_WORDS
    except ImportError:
        return default
    long_texts = [text for text in texts if len(text) >= MIN_WORDS] or [[word for text in texts for word in text]]
    if language in _UNCHECKED_LANGUAGES or len(long_texts[0]) < MIN_WORDS:
        return default
    foreign = [
        text
        for text in long_texts
        if sum(word in function_words for word in text) < MIN_FUNCTION_WORD_SHARE * len(text)
    ]
    return len(foreign) / len(long_texts)


def describe_share(share: float) -> str:
    """Word an estimated share for the start of a sentence, such as "About 40%"."""
    return "All or nearly all" if share >= 0.995 else f"About {share:.0%}"
