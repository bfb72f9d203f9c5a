# The make targets that run experiments. A Makefile includes this file.
#   make fold-1 DATA=frames OVERLAYS="quick wandb"
#   make cv DATA=frames CONFIG=experiments/ce.yaml OVERLAYS=quick ARGS="--data.split official"
# CONFIG and OVERLAYS take paths, or the names of shipped files. WCE_READY names what must be made first.
WCE ?= wce
DATA ?= data
CONFIG ?= dscl
OVERLAYS ?=
ARGS ?=
RUNS ?= runs
OUT ?= $(RUNS)/$(subst $(space),-,$(basename $(notdir $(strip $(CONFIG) $(OVERLAYS)))))
BACKBONES ?= alexnet vgg19 resnet50

space := $() $()
ABLATIONS := simclr_scl simclr_dscl sa_scl sa_dscl
configs = $(foreach name,$(2),--config $(if $(suffix $(name)),$(name),$(1)/$(name).yaml))
experiment = $(call configs,experiments,$(CONFIG))
overlays = $(call configs,experiments/overlays,$(OVERLAYS))
data = --data.root "$(DATA)" $(ARGS)
cv = $(WCE) cv $(experiment) $(overlays) $(data) --out "$(OUT)"

.PHONY: demo cv ablation backbones

demo: $(WCE_READY)
	$(WCE) demo

cv: $(WCE_READY)
	$(cv)

fold-%: $(WCE_READY)
	$(cv) --folds $*

ablation: $(WCE_READY)
	for row in $(ABLATIONS); do \
	  $(WCE) cv $(experiment) --config experiments/ablations/$$row.yaml $(overlays) $(data) \
	    --out "$(OUT)-ablation/$$row" || exit; \
	done
	$(WCE) compare $(foreach row,$(ABLATIONS),"$(OUT)-ablation/$(row)") --out "$(OUT)-ablation" --overwrite

backbones: CONFIG = lesion2vec
backbones: $(WCE_READY)
	for name in $(BACKBONES); do \
	  run="$(OUT)-backbones/$$name"; \
	  $(WCE) fit $(experiment) $(overlays) --model.backbone $$name $(data) --out "$$run" --resume \
	    && $(WCE) test "$$run" --overwrite || exit; \
	done
	$(WCE) compare $(foreach name,$(BACKBONES),"$(OUT)-backbones/$(name)") --out "$(OUT)-backbones" --overwrite
