"""A seeded, synthetic corpus for the demo and the tests. Its L1s and their habits are made up."""

import random
from typing import Any

LABELS = ["synthetic-A", "synthetic-B", "synthetic-C", "synthetic-D", "synthetic-E"]

_TOPICS = {
    "cities": "traffic|public transport|a quiet street|the city centre|cheap housing|a new park",
    "school": "homework|a good teacher|the final exam|group work|a second language|online study",
    "travel": "a long journey|the night train|local food|a small hotel|a guided tour|the summer holiday",
    "work": "a high salary|the first job|free time|an open office|a fair manager|remote work",
}
_SLOTS = [
    "in my opinion|I think that|it seems that|to be honest|of course|many say that|in fact|after all",
    "most people|young people|my friends|all of us|older people|some families|the students|our parents",
    "often|really|never|also|still|always|rarely|now",
    "talk about|depend on|look for|care about|pay for|think of|ask for|dream of",
    None,  # the topic's noun
    "every day|at the moment|in the end|for this reason|more and more|as a rule|at home|these days",
]
# The probability that a writer uses their L1's preferred phrase in a slot, instead of a uniformly random one.
_HABIT_PROBABILITY = 0.085


def synthetic_essays(per_label: int, seed: int, prefix: str = "synthetic") -> list[dict[str, Any]]:
    """Generate `per_label` essays for each L1, two by each author.

    Each L1 prefers one phrase in each slot of a sentence, and certain pairs of consecutive phrases.
    """
    generator = random.Random(seed)
    essays = []
    for label_index, label in enumerate(LABELS):
        for index in range(per_label):
            prompt = generator.choice(list(_TOPICS))
            sentences = [_random_sentence(generator, label_index, prompt) for _ in range(generator.randint(9, 15))]
            essay_id = f"{prefix}-{label_index * per_label + index:04d}"
            author = f"{prefix}-author-{label_index}-{index // 2}"
            essays.append(
                {"id": essay_id, "text": " ".join(sentences), "l1": label, "author": author, "prompt": prompt}
            )
    return essays


def _random_sentence(generator: random.Random, label_index: int, prompt: str) -> str:
    phrases = []
    choice = 0
    for position, slot in enumerate(_SLOTS):
        options = (slot or _TOPICS[prompt]).split("|")
        draw = generator.random()
        if slot and draw < _HABIT_PROBABILITY:
            choice = label_index + 3 * position
        elif position and draw < 4 * _HABIT_PROBABILITY:
            choice += label_index + 1  # depends on the previous phrase, so only longer n-grams can detect it
        else:
            choice = generator.randrange(len(options))
        phrases.append(options[choice % len(options)])
    sentence = " ".join(phrases)
    return f"{sentence[0].upper()}{sentence[1:]}."
