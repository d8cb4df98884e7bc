"""Tags, lemmas and parses: from spaCy, from Spark NLP, or as given in CoNLL-U."""
