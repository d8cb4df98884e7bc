PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
TABLES := $(or $(NLI_SPARK_CORPORA),../shared/corpora)/tables
TABLE ?= $(TABLES)/toefl11-size.parquet

# The oldest and the newest, beside the version in constraints.txt.
OTHER_SPARKS ?= 3.5.10 4.3.0

# The newest, beside the version in constraints.txt.
OTHER_PANDAS ?= 3.1.2
PYTEST := $(BIN)/pytest --numprocesses=logical --maxprocesses=4
IN_PROCESS := not (spark or process or corpora or lm or slow)
INSTALL ?= $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: setup demo docs quick test test-lm test-slow test-matrix test-other-sparks test-other-pandas test-lowest lint bench bench-growth

setup: .venv/.installed
	@$(BIN)/nli-spark setup

# The demo needs no extra for development, some of which have no wheel for every platform.
demo: .venv/.core-installed
	@$(BIN)/nli-spark setup
	$(BIN)/nli-spark demo --out out/demo --overwrite

docs: .venv/.installed
	$(BIN)/python -m docs.reference.generate

quick: setup
	$(PYTEST) -m '$(IN_PROCESS) and not scenario' $(ONLY)

test: setup
	$(PYTEST) $(ONLY)

test-lm: setup .venv/.lm-installed
	$(PYTEST) -m 'lm and not slow' $(ONLY)

test-slow: setup .venv/.lm-installed
	$(BIN)/pytest -m slow $(ONLY)

test-matrix: test-other-sparks
	$(PYTEST) -m 'spark and not (slow or lm)' $(ONLY)

test-other-sparks: setup $(OTHER_SPARKS:%=.venv/spark-%/.installed)
	for spark in $(OTHER_SPARKS); do \
		PYTHONPATH="$(CURDIR)/.venv/spark-$$spark" $(PYTEST) -m 'spark and not (slow or lm)' $(ONLY) || exit; \
	done

test-other-pandas: setup .venv/pandas-$(OTHER_PANDAS)/.installed
	PYTHONPATH="$(CURDIR)/.venv/pandas-$(OTHER_PANDAS)" $(PYTEST) -m '$(IN_PROCESS)' $(ONLY)

test-lowest: .venv/lowest/.installed
	@.venv/lowest/bin/nli-spark setup
	.venv/lowest/bin/pytest --numprocesses=logical --maxprocesses=4 -m '$(IN_PROCESS)' $(ONLY)

bench: setup
	$(BIN)/python -m benchmarks.speed "$(TABLE)" $(ONLY)
	$(BIN)/python -m benchmarks.accuracy "$(TABLES)"/*.jsonl

bench-growth: setup
	$(BIN)/python -m benchmarks.growth "$(TABLE)" $(ONLY)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.core-installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nli-spark needs Python 3.11 or later: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --constraint constraints.txt --editable '.[serve]'
	touch $@

.venv/.installed: .venv/.core-installed
	$(INSTALL) --constraint constraints.txt --editable '.[dev,mlflow,serve,spark-nlp]'
	touch $@

# An environment of its own, with each lower bound in pyproject.toml as an exact version.
.venv/lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	grep -oE '"[a-z][a-z0-9-]*>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' | grep -v setuptools > $(@D)/constraints.txt
	grep '^pyspark==' constraints.txt >> $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --constraint $(@D)/constraints.txt --editable '.[dev,mlflow,serve]'
	touch $@

.venv/.lm-installed: .venv/.installed
	$(INSTALL) --constraint constraints.txt --editable '.[lm]'
	touch $@

# Folders that go before the environment on Python's path.
.venv/pandas-%/.installed: | .venv/.installed
	$(INSTALL) --upgrade --no-deps --target $(@D) pandas==$*
	touch $@

.venv/spark-%/.installed: | .venv/.installed
	$(INSTALL) --upgrade --target $(@D) pyspark==$* $(if $(filter 3.%,$*),spark-nlp==5.5.3)
	touch $@
