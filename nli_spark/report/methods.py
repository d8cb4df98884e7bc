"""The sentences that a paper's methods section needs for one run, with versions and references."""

import re
from collections import defaultdict
from typing import Any

from nli_spark.analysis.controls import DUPLICATES_NOTE
from nli_spark.analysis.evidence import Evidence
from nli_spark.errors import join_with_and, plural
from nli_spark.evaluation.results import HEADLINE_METRICS, Results
from nli_spark.features.blocks.ngrams import MinedBlock, NgramBlock
from nli_spark.models.recipe import Recipe
from nli_spark.readers.columns import field_for_column
from nli_spark.readers.languages import lookup_language
from nli_spark.report.findings import against_baselines, transfer_sentences
from nli_spark.report.table import percent, percent_interval
from nli_spark.text.preparation import Preparation
from nli_spark.text.streams import STREAMS

Record = dict[str, Any]
# Keyed by the in-text citation.
_REFERENCES = {
    "Benjamini & Hochberg 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B, 57(1), 289–300.",
    "Bykh & Meurers 2012": "Bykh, S. and Meurers, D. (2012). Native language identification using recurring n-grams – "
    "investigating abstraction and domain dependence. In Proceedings of COLING 2012.",
    "Cimino et al. 2013": "Cimino, A., Dell'Orletta, F., Venturi, G. and Montemagni, S. (2013). Linguistic profiling "
    "based on general-purpose features and native language identification. In Proceedings of the Eighth Workshop on "
    "Innovative Use of NLP for Building Educational Applications.",
    "Fan et al. 2008": "Fan, R., Chang, K., Hsieh, C., Wang, X. and Lin, C. (2008). LIBLINEAR: a library for large "
    "linear classification. Journal of Machine Learning Research, 9, 1871–1874.",
    "Korn & Graubard 1998": "Korn, E. L. and Graubard, B. I. (1998). Confidence intervals for proportions with small "
    "expected number of positive counts estimated from survey data. Survey Methodology, 24(2), 193–201.",
    "Mantel & Haenszel 1959": "Mantel, N. and Haenszel, W. (1959). Statistical aspects of the analysis of data from "
    "retrospective studies of disease. Journal of the National Cancer Institute, 22(4), 719–748.",
    "Pedregosa et al. 2011": "Pedregosa, F. et al. (2011). Scikit-learn: machine learning in Python. Journal of "
    "Machine Learning Research, 12, 2825–2830.",
}
_RECURRING_SENTENCE = "N-grams were kept if they recurred across texts, after Bykh & Meurers 2012."
_FITTING_SENTENCE = (
    "The vocabulary, the weights and all other learned values came from each split's training texts alone."
)
_ADAPTATION_SENTENCE = (
    "The evaluation is transductive: the model also learned from the test texts, though not from their labels. It kept "
    "the n-grams that both corpora have, was self-trained for three rounds on the more confident half of its answers, "
    "and had its scores shifted to match the assumed shares."
)
_BY_AUTHOR_SENTENCE = "The scores of all the texts that a split tested of one author were combined into one answer."
_INTERVALS_SENTENCE = (
    "Intervals are 95% Clopper–Pearson intervals at the effective sample size, with a jackknife over the tested "
    "authors (after Korn & Graubard 1998)."
)
_L1 = re.compile(r"\bL1(s?)\b")
_PRIORS = {
    "training": "the L1s' training shares",
    "halfway": "the square roots of the L1s' training shares",
    "equal": "equal shares",
}


def evaluation_paragraphs(record: Record, results: Results) -> list[str]:
    """Return the paragraphs of an evaluation's methods section, followed by its references."""
    recipes = [Recipe.from_stored(keys, record) for keys in [record["recipe"], *record.get("other_recipes", [])]]
    recipe_paragraphs = [" ".join(recipe_sentences(recipe, record["learner"])) for recipe in recipes]
    scoring = [_RECURRING_SENTENCE] if any(recipe.blocks_of_type(MinedBlock) for recipe in recipes) else []
    scoring += [_protocol_sentence(record, results.protocol.description)]
    scoring.append(_ADAPTATION_SENTENCE if results.adaptation else _FITTING_SENTENCE)
    external_systems = [name for name, system in results.systems.items() if system.made_elsewhere]
    scoring += [f"The answers of “{name}” came from another program." for name in external_systems]
    scoring += [_BY_AUTHOR_SENTENCE] if results.unit == "author" else []
    scoring += [f"Scores are pooled over all test {results.unit}s.", _INTERVALS_SENTENCE]
    if results.recipes:
        scoring.append(
            "Each system was compared with the first by a two-sided permutation test that swaps whole authors."
        )
    for name, system in results.systems.items():
        accuracy, f1 = (
            f"{percent(system.score(key))}% ({percent_interval(system.intervals[key])})" for key in HEADLINE_METRICS
        )
        scoring.append(f"“{name}” reached an accuracy of {accuracy} and a macro-F1 of {f1}.")
        scoring += [transfer_sentences(system)] if system.across_corpora else []
        if corrected := system.corrected_texts:
            scoring.append(
                f"On the {plural(corrected.texts, 'test text')} with corrections, its accuracy was "
                f"{percent(corrected.as_written.accuracy)}% as written and {percent(corrected.accuracy)}% as corrected."
            )
    scoring.append(against_baselines(results))
    if "prompt" in results.by and results.protocol.name != "prompt":
        scoring.append("No prompts were held out for this score, so part of it may reflect the topic.")
    if results.unfamiliar:
        scoring.append(f"Of the test texts, {percent(results.unfamiliar)}% were unlike the training texts in wording.")
    return _complete_section(record, [*recipe_paragraphs, " ".join(scoring)])


def sweep_paragraphs(record: Record, summary: list[Record]) -> list[str]:
    """Return the paragraphs of a sweep's methods section, followed by its references."""
    recipe = Recipe.model_validate(record["recipe"])
    streams = list(dict.fromkeys(row["stream"] for row in summary))
    block = recipe.first_ngram_block
    sentences = [
        f"We took n-grams of {join_with_and([STREAMS[stream].description for stream in streams], '; ')} that occur in "
        f"at least {block.min_df} training texts (Bykh & Meurers 2012), with the weighting “{block.weighting}”, for n "
        f"up to {max(row['n_max'] for row in summary)}.",
        *preparation_sentences(recipe.preparation([NgramBlock(stream=stream) for stream in streams])),
        f"The classifier was {recipe.learner.describe(record['learner'])}.",
        _protocol_sentence(record, record["protocol"]["description"]),
        _FITTING_SENTENCE,
        "The best n was chosen on the test scores, so its score is optimistic.",
        _INTERVALS_SENTENCE,
    ]
    return _complete_section(record, [" ".join(sentences)])


def evidence_paragraphs(record: Record, evidence: Evidence) -> list[str]:
    """Return the paragraphs of an evidence run's methods section, followed by its references."""
    settings, block, controls = evidence.settings, evidence.block, evidence.strata.controls
    items = (
        f"n-grams of up to {settings.max_n} {block.token_description}"
        if block.separator == " "
        else block.token_description
    )
    strata = join_with_and([_describe_control(record, name) for name in controls])
    test = (
        f"Comparisons were made within strata of {strata} (Mantel & Haenszel 1959); for a rare "
        "item, p is the larger of that test's and Fisher's exact test's."
        if controls
        else "For a rare item we used Fisher's exact test. No variable was controlled for."
    )
    families = join_with_and(evidence.all_tests.adjustment.families)
    sentences = [
        *preparation_sentences(Recipe.model_validate(record["recipe"]).preparation([block])),
        f"We compared each L1 with all others in the {items} that at least {settings.min_authors} authors used.",
        "A frequent item was tested by its rate per word, with a score test that treats authors as the units "
        "and a saddlepoint approximation of its p-value, and a "
        "rare one by the share of authors who used it.",
        test,
        f"We held the false discovery rate at {settings.q:g} (Benjamini & Hochberg 1995) within each family "
        f"({families}) of the {plural(evidence.n_tests, 'test')}, joined overlapping n-grams into phrases, and set "
        "apart by rule those that look like names, titles or topic.",
    ]
    if block.is_running_text:
        sentences.append("No n-gram crossed a paragraph break.")
    if evidence.error_rates:
        sentences.append("Each item was also tested as a share of the errors, and had to be significant in both.")
    if evidence.n_duplicates:
        sentences.append(DUPLICATES_NOTE.format(plural(evidence.n_duplicates, "text")))
    return _complete_section(record, [" ".join(sentences)])


def _describe_control(record: Record, name: str) -> str:
    columns = [f"“{column}”" for column in _columns_read(record, name) if column != name]
    return f"{name} (the column {join_with_and(columns)})" if columns else name


def _columns_read(record: Record, field: str) -> list[str]:
    return sorted({name for source in record["data"]["sources"] for name in source.get("columns", {}).get(field, [])})


def label_column(record: Record) -> str | None:
    """Return the name of the column that was taken as the label, if that is something other than the L1."""
    columns, labels = _columns_read(record, "l1"), record["data"]["labels"]
    are_languages = 2 * sum(bool(lookup_language(label)) for label in labels) >= len(labels)
    return None if are_languages or not columns or field_for_column(columns[0]) == "l1" else columns[0]


def as_text(paragraphs: list[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"


def _protocol_sentence(record: Record, description: str) -> str:
    return f"The protocol was: {description.replace(' (see --column)', '')} (seed {record['seed']})."


def _complete_section(record: Record, paragraphs: list[str]) -> list[str]:
    """Add the paragraphs on data and software, and the references that are cited."""
    if column := label_column(record):
        paragraphs = [_L1.sub(lambda match: f"“{column}” value{match[1]}", paragraph) for paragraph in paragraphs]
    body = [_data_paragraph(record), *paragraphs, _software_paragraph(record)]
    return [*body, *(entry for citation, entry in _REFERENCES.items() if citation in " ".join(body))]


def _data_paragraph(record: Record) -> str:
    """Describe the texts that were used. With those that were dropped, they add up to those that were read."""
    data, used = record["data"], record.get("data_used") or record["data"]
    column = label_column(record)
    noun = f"“{column}” value" if column else "first language"
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in record["dropped"].items())
    dropped = dropped.replace("not in --labels", "not studied").replace("L1", noun if column else "L1")
    n_read = sum(source["documents"] for source in data["sources"])
    sentences = [
        f"The {name} data were {_describe_size(part, noun)}." for name, part in used.get("corpora", {}).items()
    ]
    sentences = sentences or [f"The data were {_describe_size(used, noun)}."]
    if words := (record.get("cleaning") or {}).get("chunk_words"):
        sentences.append(f"Each is a chunk of about {words:,} words, joined in order from one author's texts.")
    if (record.get("cleaning") or {}).get("boilerplate"):
        sentences.append(
            f"Lines that were shared word for word almost exclusively by authors of one {noun} were removed."
        )
    merged = defaultdict(set)
    for source in data["sources"]:
        for old, new in source.get("merged_labels", {}).items():
            merged[new].add(old)
    sentences += [f"Texts labelled {join_with_and(sorted(old))} were counted as {new}." for new, old in merged.items()]
    if dropped:
        sentences.append(f"Of the {n_read:,} texts that were read, some were not used ({dropped}).")
    return " ".join(sentences)


def _describe_size(data: Record, label_noun: str) -> str:
    labels = join_with_and([f"{label} ({count:,})" for label, count in data["labels"].items()])
    texts, words = plural(data["documents"], "text"), plural(data["tokens"], "word")
    return f"{texts} of {words} in all, with the {label_noun}s {labels}"


def _software_paragraph(record: Record) -> str:
    versions, annotator = record["versions"], record["annotator"]
    tools = [f"Python {versions['python']}", f"NumPy {versions['numpy']}", f"SciPy {versions['scipy']}"]
    tools.append(f"scikit-learn {versions['scikit-learn']} (Pedregosa et al. 2011)")
    if "spark" in versions:
        tools.append(f"Apache Spark {versions['spark']}")
    sentence = f"We ran nli-spark {versions['nli-spark']} with {join_with_and(tools)}."
    if not annotator:
        return sentence
    annotation_source = "the corpus" if annotator["kind"] == "conllu" else f"{annotator['kind']} {annotator['version']}"
    return f"{sentence} Annotation came from {annotation_source}."


def preparation_sentences(preparation: Preparation) -> list[str]:
    steps = {
        "Quotes, dashes, spacing and unusual use of capitals were normalised.": preparation.normalises_typing,
        "Names of people, places and languages were masked by rule.": preparation.masks_names,
    }
    return [sentence for sentence, was_taken in steps.items() if was_taken]


def recipe_sentences(recipe: Recipe, solvers: str) -> list[str]:
    """Describe a recipe's features, classifier and probabilities. `solvers` names the solvers that actually ran."""
    blocks = [block.describe(name) for name, block in recipe.features.items()]
    sentences = [f"The recipe “{recipe.name}” used {join_with_and(blocks, '; ')}."]
    if not recipe.ensemble:
        sentences.append(f"Its classifier was {recipe.learner.describe(solvers)}.")
    else:
        kinds = join_with_and(
            list(dict.fromkeys(component.learner.describe(solvers) for component in recipe.components))
        )
        stacker = f"{recipe.learner.describe('')}, trained on their probabilities for held-out training authors"
        combiner = "majority vote" if recipe.ensemble.method == "vote" else stacker
        sentences.append(f"It combined {len(recipe.components)} classifiers ({kinds}) by {combiner}.")
    for name, block in recipe.features.items():
        if block.candidate_weight_factors and recipe.tunes_block_weight(name) and "ridge (exact)" in solvers:
            weights = join_with_and([f"{block.squared_norm * factor:g}" for factor in block.candidate_weight_factors])
            setting = (
                f"chosen from {weights} on held-out training authors" if block.candidate_weight_factors[1:] else weights
            )
            sentences.append(f"The weight of the block “{name}” was {setting}.")
    if recipe.gives_probabilities:
        is_uncalibrated = not recipe.ensemble and not recipe.learner.probabilities
        prior = _PRIORS[recipe.prior] if isinstance(recipe.prior, str) else f"the weights {recipe.prior}"
        origin = "were the classifier's own" if is_uncalibrated else "were calibrated on held-out training authors"
        sentences.append(f"Probabilities {origin}, with {prior} as the prior.")
    return [*sentences, *preparation_sentences(recipe.preparation())]
