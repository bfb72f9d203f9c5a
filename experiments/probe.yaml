# The paper's second stage: a linear classifier on a frozen encoder. Give --model.encoder a run,
# whose data and split it then takes, or a timm name.
model:
  class_path: wce_lightning.training.tasks.LinearProbe
  init_args:
    optimizer:
      name: sgd
      lr: 0.01
      weight_decay: 0.0005
data:
  batch_size: 32
  source_balance: false  # as in the paper, each frame is drawn once an epoch
trainer:
  max_epochs: 10
