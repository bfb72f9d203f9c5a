# make cv DATA=frames CONFIG=experiments/ce.yaml OVERLAYS=quick ARGS="--data.split official"
# CONFIG and OVERLAYS take paths, or the names of shipped files.
PYTHON ?= python3
DATA ?= data
CONFIG ?= dscl
OVERLAYS ?=
ARGS ?=
RUNS ?= runs
OUT ?= $(RUNS)/$(subst $(space),-,$(basename $(notdir $(strip $(CONFIG) $(OVERLAYS)))))
BACKBONES ?= alexnet vgg19 resnet50
BENCH ?=
TIER ?= not slow

space := $() $()
BIN := .venv/bin
READY := .venv/installed
ABLATIONS := simclr_scl simclr_dscl sa_scl sa_dscl
configs = $(foreach name,$(2),--config $(if $(suffix $(name)),$(name),$(1)/$(name).yaml))
overlays = $(call configs,experiments/overlays,$(OVERLAYS))
data = --data.root "$(DATA)" $(ARGS)
cv = $(BIN)/wce cv $(call configs,experiments,$(CONFIG)) $(overlays) $(data) --out "$(OUT)"

.PHONY: install demo test test-all lint test-gpu test-kills test-installs bench results cv ablation backbones

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/wce demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 -m "$(TIER)"

test-all:
	$(MAKE) test TIER=

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-gpu: $(READY)
	$(BIN)/pytest tests/gpu

test-kills test-installs: test-%: $(READY)
	$(BIN)/pytest tests/slow/test_$*.py

bench: $(READY)
	$(BIN)/pytest --quiet --capture=no -W ignore tests/benchmarks$(if $(BENCH),/test_$(BENCH).py)

# KEEP="runs/strong strong-grouped" first keeps that folder's tested folds under that name.
results: $(READY)
	$(BIN)/python results/build.py "$(DATA)" $(KEEP)

cv: $(READY)
	$(cv)

fold-%: $(READY)
	$(cv) --folds $*

ablation: $(READY)
	for row in $(ABLATIONS); do \
	  $(BIN)/wce cv $(call configs,experiments,$(CONFIG)) --config experiments/ablations/$$row.yaml $(overlays) $(data) \
	    --out "$(OUT)-ablation/$$row" || exit; \
	done
	$(BIN)/wce compare $(foreach row,$(ABLATIONS),"$(OUT)-ablation/$(row)") --out "$(OUT)-ablation" --overwrite

backbones: CONFIG = lesion2vec
backbones: $(READY)
	for name in $(BACKBONES); do \
	  run="$(OUT)-backbones/$$name"; \
	  $(BIN)/wce fit $(call configs,experiments,$(CONFIG)) $(overlays) --model.backbone $$name $(data) --out "$$run" --resume \
	    && $(BIN)/wce test "$$run" --overwrite || exit; \
	done
	$(BIN)/wce compare $(foreach name,$(BACKBONES),"$(OUT)-backbones/$(name)") --out "$(OUT)-backbones" --overwrite
