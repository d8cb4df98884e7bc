"""Estimators for scikit-learn. They run in this process, with no JVM."""

from nli_spark.sklearn.classifier import NativeLanguageClassifier
from nli_spark.sklearn.splitting import AuthorKFold
from nli_spark.sklearn.vectorizer import RecurringNgramVectorizer

__all__ = ["AuthorKFold", "NativeLanguageClassifier", "RecurringNgramVectorizer"]

# A pickle then names these classes by their public path, which stays the same between releases.
for _public in (AuthorKFold, NativeLanguageClassifier, RecurringNgramVectorizer):
    _public.__module__ = __name__
