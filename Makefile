# The targets for working on the package. Those that run experiments are in experiments/rules.mk.
PYTHON ?= python3
BENCH ?=
TIER ?= not slow
SIZE ?= small

BIN := .venv/bin
READY := .venv/installed
OLDEST := .venv-oldest

.PHONY: install test test-all test-oldest lint test-gpu test-kills test-installs test-papers bench results
.PHONY: paper-dscl paper-lesion2vec

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

test: $(READY)
	$(BIN)/pytest --numprocesses 2 -m "$(TIER)"

test-all:
	$(MAKE) test TIER=

# pip cannot choose the lowest versions, and uv can. The tools that only the tests need stay at their latest.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install uv
	$(OLDEST)/bin/uv pip install --python $(OLDEST) --resolution lowest-direct --requirement pyproject.toml --editable .
	$(OLDEST)/bin/uv pip install --python $(OLDEST) playwright pytest pytest-xdist wandb-workspaces
	touch $@

test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest --numprocesses 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-gpu: $(READY)
	$(BIN)/pytest tests/gpu

test-kills test-installs test-papers: test-%: $(READY)
	$(BIN)/pytest tests/slow/test_$*.py

bench: $(READY)
	$(BIN)/pytest --quiet --capture=no -W ignore tests/benchmarks$(if $(BENCH),/test_$(BENCH).py)

# KEEP="runs/strong strong-grouped" first keeps that folder's tested folds under that name.
results: $(READY)
	$(BIN)/python -m results.build "$(DATA)" $(KEEP)

# SIZE is small, full or an overlay's path. RUN picks runs. UNSEEN is the class that Lesion2Vec does not train on.
paper-dscl paper-lesion2vec: paper-%: $(READY)
	$(BIN)/python -m results.papers $* "$(DATA)" --run $(RUN) $(if $(UNSEEN),--unseen "$(UNSEEN)") --size "$(SIZE)" \
	  --out "$(RUNS)/$@-$(basename $(notdir $(SIZE)))" $(ARGS)

WCE ?= $(BIN)/wce
WCE_READY := $(READY)
include experiments/rules.mk
