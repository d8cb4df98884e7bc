"""Builds a job's configuration from a study file and overrides, and warns about settings that have no effect."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nli_spark.commands.job import PAPER_RECIPE, Configuration, Job
from nli_spark.errors import InputError, join_with_and, quote_list
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.features.blocks.language_model import LanguageModelBlock
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.models.recipe import Recipe
from nli_spark.readers.layouts import FORMATS
from nli_spark.settings import loading
from nli_spark.settings.effects import keys_under, no_effect_warning
from nli_spark.settings.loading import Locate, SettingsTree
from nli_spark.settings.study import Study
from nli_spark.text.streams import STREAMS

_RECIPE_KEYS = ["features", "learner", "ensemble", "inner_folds", "mask_names", "even_typing", "annotator"]
_VALID_NAMES = {"streams": STREAMS, "formats": ["auto", *FORMATS]}


def configure(
    job: Job,
    overrides: Mapping[str, Any],
    study_file: str | None,
    locate: Locate,
    *,
    recipe_dicts: Mapping[str, SettingsTree] | None = None,
    stored_recipe: Recipe | None = None,
) -> Configuration:
    """Merge and validate the settings of a job.

    Overrides, whose keys may be dotted, take precedence over the study file, which takes precedence over the recipes.
    `recipe_dicts` holds recipes that were given as dicts, under the names that the overrides use for them.
    `stored_recipe` replaces the job's default recipe.
    """
    tree = loading.merge(loading.read_study(study_file, locate) if study_file else {}, loading.nest(overrides))
    user_keys = [key for name, value in tree.items() for key, _ in loading.flatten(value, name)]
    recipe_changes = {name: tree.pop(name) for name in _RECIPE_KEYS if name in tree}
    if isinstance(tree.get("protocol"), str):
        tree["protocol"] = {"name": tree["protocol"]}
    if isinstance(tree.get("spark"), dict):
        tree["spark"] = dict(loading.flatten(tree["spark"], "spark"))
    origin = f"the options and {study_file}" if study_file else "the options"
    study = loading.validate(Study, tree, origin, _VALID_NAMES, sibling_model=Recipe)

    names = loading.recipe_names(study)
    if stored_recipe:
        recipe_trees = {stored_recipe.name: stored_recipe.model_dump()}
    else:
        recipe_trees = {
            name: loading.read_recipe(name, locate, recipe_dicts or {}) for name in names or [job.default_recipe]
        }
    recipes = []
    for name, recipe_tree in recipe_trees.items():
        changed_tree = loading.merge_recipe(
            recipe_tree, _changes_for_recipe(recipe_tree, recipe_changes, list(recipe_trees.values()))
        )
        recipes.append(
            _apply_study_shorthands(
                loading.validate(Recipe, changed_tree, f"recipe {name}", _VALID_NAMES, sibling_model=Study), study
            )
        )
    _check_recipes(job, study, recipes)
    recipe_files = [name for name in names if name not in [*loading.built_in_recipes(), *(recipe_dicts or {})]]
    existing_blocks = {name for recipe_tree in recipe_trees.values() for name in recipe_tree.get("features") or {}}
    added_blocks = [name for name in recipes[0].features if name not in existing_blocks]
    return Configuration(
        study, recipes, user_keys, [*recipe_files, study_file] if study_file else recipe_files, added_blocks
    )


def _changes_for_recipe(recipe: SettingsTree, changes: SettingsTree, all_recipes: list[SettingsTree]) -> SettingsTree:
    """Return the changes that apply to this recipe.

    A change to one recipe's block must not add that block to the recipes that it is compared with.
    """
    if not all(isinstance(tree.get("features"), dict) for tree in [changes, *all_recipes]):
        return changes
    foreign_blocks = {name for tree in all_recipes for name in tree["features"]} - recipe["features"].keys()
    return changes | {
        "features": {name: keys for name, keys in changes["features"].items() if name not in foreign_blocks}
    }


def _apply_study_shorthands(recipe: Recipe, study: Study) -> Recipe:
    """Apply the study's shorthand keys (`weighting`, `stream`, `language_model` and `prior`) to the recipe."""
    changes = {name: {"weighting": str(study.weighting)} if study.weighting else {} for name in recipe.features}
    ngram_blocks = list(recipe.blocks_of_type(NgramBlock))
    if study.stream and ngram_blocks:
        changes[ngram_blocks[0]]["stream"] = study.stream
    for index, (name, block) in enumerate(recipe.blocks_of_type(LanguageModelBlock).items()):
        model = study.language_model if study.language_model and index == 0 else block.model
        if model:  # store a folder as an absolute path, since a rerun may have another working directory
            changes[name]["model"] = str(Path(model).absolute()) if Path(model).is_dir() else model
    recipe = recipe.replace_blocks(
        {name: block.model_copy(update=changes[name]) for name, block in recipe.features.items()}
    )
    return recipe.model_copy(update={"prior": study.prior}) if study.prior else recipe


def _check_recipes(job: Job, study: Study, recipes: list[Recipe]) -> None:
    names = [recipe.name for recipe in recipes]
    if len(recipes) > 1 and not job.compares_recipes:
        raise InputError(f"`{job.name}` takes one recipe, not {quote_list(names)}. Only `evaluate` compares several.")
    if len(set(names)) < len(names):
        raise InputError(f"Two of the recipes {quote_list(names)} have the same name. Give each its own `name`.")
    if len({recipe.annotator for recipe in recipes}) > 1:
        raise InputError(
            "Recipes that are compared must use the same annotator. Choose one for all of them with --set "
            "annotator.kind=KIND or --set annotator.model=NAME."
        )
    for recipe in recipes:
        if without_function := [
            name for name, block in recipe.blocks_of_type(CustomBlock).items() if block.own and not block.function
        ]:
            raise InputError(
                f"The features {quote_list(without_function)} are computed by a Python function, which a recipe file "
                "cannot hold. Run the job from Python, and pass the recipe with its function."
            )
    if not job.uses_model:
        for key in keys_under(study.given_keys, job.setting_keys):
            recipes[0].require_probabilities(key)


def unused_setting_warnings(job: Job, settings: Configuration) -> Iterator[str]:
    """Yield one warning for each reason why some of the user's settings have no effect."""
    recipes = settings.recipes
    job_keys = [*job.setting_keys, *job.describe_work(settings).extra_keys]
    used_keys = keys_under(settings.user_keys, job_keys)
    if ignored_keys := [key for key in settings.user_keys if key not in used_keys]:
        yield no_effect_warning(ignored_keys, f"on `{job.name}`")
    if "recipe" in used_keys and not keys_under(job_keys, ["features"]):
        recipe_keys = join_with_and([f"`{key}`" for key in _RECIPE_KEYS if key in job_keys])
        yield (
            f"The features and classifier of the recipe {settings.recipe.name} have no effect on `{job.name}`, which "
            f"takes only {recipe_keys} from it."
        )
    if "features" not in job.setting_keys:
        return
    if ineffective_keys := [key for key in used_keys if not any(_affects_recipe(key, recipe) for recipe in recipes)]:
        where = f"on the recipe {', '.join(recipe.name for recipe in recipes)}"
        if settings.recipe.ensemble and keys_under(ineffective_keys, ["learner"]):
            where += ", whose components each name their own classifier under `ensemble.components`"
        yield no_effect_warning(ineffective_keys, where)


def require_unambiguous_recipe(job: Job, settings: Configuration) -> None:
    """Reject settings that would silently produce a different recipe from the one the user intended."""
    if "features" not in job.setting_keys:
        return
    study, recipe = settings.study, settings.recipe
    for name in settings.added_blocks:
        is_explicit = keys_under(settings.user_keys, [f"features.{name}.family", f"features.{name}.stream"])
        block = recipe.features[name]
        if isinstance(block, NgramBlock) and block.stream == "word" and not is_explicit:
            other_blocks = quote_list([other for other in recipe.features if other != name])
            raise InputError(
                f"The recipe {recipe.name} has no block {name!r}, only {other_blocks}. Correct the name, or set "
                f"features.{name}.stream=word to add a block of word n-grams."
            )
    if study.stream and STREAMS[study.stream].layers and not study.recipe and len(recipe.features) > 1:
        raise InputError(
            f"--stream {study.stream} changes only the first block of the recipe {recipe.name}, whose other blocks "
            f"still read the words. Pass --recipe {PAPER_RECIPE} to use that stream alone, or --recipe {recipe.name} "
            "to keep the other blocks."
        )


def _affects_recipe(key: str, recipe: Recipe) -> bool:
    """Return whether the setting `key` has any effect on this recipe."""
    learner, ensemble = recipe.learner, recipe.ensemble
    match key.split("."):
        case ["learner", name] if ensemble:
            return ensemble.method == "stack" and name in learner.used_keys - {"probabilities"}
        case ["learner", name]:
            return name in learner.used_keys
        case ["inner_folds"]:
            return bool(ensemble) or learner.calibrates_on_folds
        case ["features", block, "weight_factors"] if not recipe.tunes_block_weight(block):
            return False
        case ["features", block, name]:
            return block in recipe.features and name in recipe.features[block].used_keys
        case ["stream"]:
            return bool(recipe.blocks_of_type(NgramBlock))
        case ["language_model"]:
            return bool(recipe.blocks_of_type(LanguageModelBlock))
    return True
