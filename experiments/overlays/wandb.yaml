# Track runs in Weights & Biases. Offline needs no account; `wandb sync` or `mode: online` uploads.
wandb:
  mode: offline
  project: wce-lightning
  frames: false  # true also logs the picture of the five views
