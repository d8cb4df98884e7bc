"""The sentences that say what an evaluation found, for its report, the terminal and the methods section."""

from nli_spark.errors import join_with_and, plural
from nli_spark.evaluation.results import Adaptation, Results, Scores, System
from nli_spark.report.table import percent, percent_interval

DEFAULT_LABEL_NAME = "the first language (L1)"
_PRIOR_PHRASES = {
    "training": "that each L1 is as common as it was in training",
    "equal": "that all L1s are equally common",
    "halfway": "a compromise between the L1s' shares in training and equal shares, which helps with the smaller groups",
}


def summary(results: Results, label_name: str = DEFAULT_LABEL_NAME) -> str:
    """Return three sentences: how often the model was right, how that compares with guessing, and for which L1s."""
    n_answers = sum(map(sum, results.confusion))
    opening = (
        f"Choosing among {len(results.labels)} possibilities, the model named {label_name} correctly in "
        f"{percent(results.accuracy)}% of {plural(n_answers, 'answer')} for {results.unit}s that it was not trained on."
    )
    if results.adaptation:
        opening = opening.replace("that it was not trained on", "whose labels it had not seen")
    return " ".join([opening, against_baselines(results), _best_and_worst(results)])


def against_baselines(scores: Scores) -> str:
    """Say whether the accuracy is clearly above that of always giving one answer."""
    low, high = scores.intervals["accuracy"]
    baseline, training = percent(scores.constant_baseline), percent(scores.baselines["majority"])
    guess = "always giving the most common answer"
    if baseline != training:
        guess += f" for the test texts (the most common one in training would get {training}%)"
    verdict = "clearly better" if low > scores.constant_baseline else "not shown to be better"
    return (
        f"The accuracy, with a 95% confidence interval of {percent_interval([low, high])}%, is {verdict} than the "
        f"{baseline}% reached by {guess}."
    )


def _best_and_worst(scores: Scores) -> str:
    recalls = {label: percent(l1.recall) for label, l1 in scores.per_l1.items() if l1.support}
    worst, best = (extreme(recalls, key=lambda label: scores.per_l1[label].recall) for extreme in (min, max))
    if recalls[worst] == recalls[best]:
        return f"It recognised {recalls[best]}% of every tested group."
    return (
        f"It recognised the {best} group most often ({recalls[best]}% of the time), and the {worst} group least often "
        f"({recalls[worst]}%)."
    )


def topic_caveat(results: Results) -> str:
    """Return the score on unseen prompts, or say how to get it. Without prompts, return an empty string."""
    if results.protocol.name == "prompt" or "prompt" not in results.by:
        return ""
    for row in results.topic_control:
        if row.prompts_held_out and not row.names_masked:
            return f"On prompts (essay topics) that the model was not trained on, accuracy is {percent(row.accuracy)}%."
    if results.topic_control:
        return ""
    return (
        "Part of this score may come from what the writers wrote about, and not from how they wrote. To estimate that, "
        "run the evaluation again with the option --topic-control."
    )


def prior_phrase(prior: str) -> str:
    return _PRIOR_PHRASES.get(prior, f"a set of shares that was given for this run ({prior})")


def adaptation_sentence(adaptation: Adaptation) -> str:
    shares = join_with_and([f"{label} {share:.0%}" for label, share in adaptation.assumed_shares.items()])
    return (
        f"The model was adapted to {plural(adaptation.texts, 'unlabelled text')}, on the assumption that their "
        f"shares are {shares}."
    )


def transfer_sentences(system: System) -> str:
    """Return the sentences that set a score on a test corpus beside the others, or an empty string."""
    sentences = [adaptation_sentence(system.adaptation)] if system.adaptation else []
    for row in system.across_corpora:
        setting = "Within the training corpus, on the same L1s" if row.corpus == "training" else "On the test corpus"
        if system.adaptation and row.corpus == "test":
            setting += ", with adaptation (transductive)" if row.adapted else ", without adaptation"
        setting += " and with names masked" * row.names_masked
        sentences.append(
            f"{setting}, accuracy was {percent(row.accuracy)}% and mean recall {percent(row.mean_recall)}%."
        )
    return " ".join(sentences)


def level_trend(results: Results) -> str:
    """Return a sentence that compares accuracy at the lowest and highest levels, if there are two or more."""
    levels = [row for row in results.by.get("level", []) if row.mean_level is not None]
    if len(levels) < 2:
        return ""
    lowest, highest = levels[0], levels[-1]
    are_disjoint = max(lowest.low or 0, highest.low or 0) > min(lowest.high or 1, highest.high or 1)
    return (
        f"Accuracy goes from {percent(lowest.accuracy)}% at the lowest level ({lowest.level}) to "
        f"{percent(highest.accuracy)}% at the highest ({highest.level}). "
        f"The two confidence intervals {'do not overlap' if are_disjoint else 'overlap, so this may be chance'}."
    )
