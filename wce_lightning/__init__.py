"""Train and honestly evaluate lesion classifiers for wireless capsule endoscopy."""

import os

__version__ = "0.1.0"

# These libraries call home unless told not to before they are imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
