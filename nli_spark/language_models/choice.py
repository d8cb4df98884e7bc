"""Finds the pretrained model that a recipe names, or one for the texts' language."""

from nli_spark.annotation.annotating import MOST_FOREIGN
from nli_spark.annotation.language import foreign_share
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import is_for_testing
from nli_spark.errors import listing
from nli_spark.feedback.journal import Journal
from nli_spark.language_models import weights
from nli_spark.language_models.weights import ENGLISH, MULTILINGUAL, Pretrained

_MAX_LANGUAGES = 5  # a model whose card lists more is treated as multilingual


def choose(name: str, layer: int | None, corpus: Corpus, journal: Journal) -> Pretrained:
    """Find the named model, or a default for the corpus's language, and check that it suits the texts."""
    if not name:
        sample = corpus.only(corpus.catalog.take(~is_for_testing(corpus.catalog))).sample_words()
        name = ENGLISH if foreign_share(sample, "en", unknown=1) <= MOST_FOREIGN else MULTILINGUAL
    model = weights.find(name, layer)
    model_languages = weights.languages(model)
    if not model_languages:
        journal.note(f"No model card gives the language of {model.name}. See that it is that of the texts.")
    elif "multilingual" not in model_languages and len(model_languages) <= _MAX_LANGUAGES:
        sample = corpus.sample_words()
        share = min(foreign_share(sample, language, unknown=0) for language in model_languages)
        if share > MOST_FOREIGN:
            journal.refuse(
                "other-language",
                f"About {share:.0%} of the texts are plainly not in the language of {model.name} "
                f"({listing(model_languages)}). Pass --language-model {MULTILINGUAL}, or one for their language.",
            )
    return model
