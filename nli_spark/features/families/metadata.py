"""Metadata features (section 2.4): an essay's proficiency level and its prompt. Either can leak the label."""

from nli_spark.features.families.family import Counted

FAMILIES = {
    "level": Counted(lambda essay: [essay.level] if essay.level else []),
    "prompt": Counted(lambda essay: [essay.prompt] if essay.prompt else []),
}
