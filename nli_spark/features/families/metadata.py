"""What the corpus says about an essay (section 2.4). Either can give the label away."""

from nli_spark.features.families.family import Counted

FAMILIES = {
    "level": Counted(lambda essay: [essay.level] if essay.level else []),
    "prompt": Counted(lambda essay: [essay.prompt] if essay.prompt else []),
}
