"""Finds the pretrained model that a recipe names, or one for the texts' language."""

from nli_spark.annotation.annotating import MAX_FOREIGN_SHARE
from nli_spark.annotation.language import describe_share, foreign_share
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import is_for_testing
from nli_spark.errors import quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.language_models import weights
from nli_spark.language_models.weights import ENGLISH_MODEL, MULTILINGUAL_MODEL, Pretrained

_MAX_LANGUAGES = 5  # a model whose card lists more is treated as multilingual


def choose_pretrained(name: str, layer: int | None, corpus: Corpus, journal: Journal) -> Pretrained:
    """Find the named model, or a default for the corpus's language, and check that it suits the texts."""
    if not name:
        sample = corpus.with_catalog(corpus.catalog.take(~is_for_testing(corpus.catalog))).sample_words()
        name = ENGLISH_MODEL if foreign_share(sample, "en", default=1) <= MAX_FOREIGN_SHARE else MULTILINGUAL_MODEL
    model = weights.find_pretrained(name, layer)
    model_languages = weights.languages(model)
    if not model_languages:
        journal.note(
            f"{model.name} has no model card that states its language. Check that it was trained on the language of "
            "your texts."
        )
    elif "multilingual" not in model_languages and len(model_languages) <= _MAX_LANGUAGES:
        sample = corpus.sample_words()
        share = min(foreign_share(sample, language, default=0) for language in model_languages)
        if share > MAX_FOREIGN_SHARE:
            journal.refuse(
                "other-language",
                f"{describe_share(share)} of the texts are clearly not in the language of {model.name} "
                f"({quote_list(model_languages)}). Pass --language-model {MULTILINGUAL_MODEL}, or name a model for "
                "their language.",
            )
    return model
