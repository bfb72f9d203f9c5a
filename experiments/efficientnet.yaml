# A partner for strong.yaml in an ensemble: a network of another kind, which errs on other frames.
model:
  class_path: wce_lightning.training.tasks.OneStage
  init_args:
    backbone: efficientnet_b0.ra_in1k
    pretrained: true
    stages: 0
    whiten: false
    rotations: 4
    mirrors: true
    label_smoothing: 0.05
    gallery_per_class: 50
    optimizer:
      name: adamw
      lr: 0.002
      head_lr: 0.005
      weight_decay: 0.01
      schedule: cosine
      warmup: 0.1
data:
  image_size: 224
  source_size: 320
  batch_size: 32
  balance: 0.5
  augmentation:
    crop_area: 0.9
    vertical_flip: true
    rotate: true
trainer:
  max_epochs: 20
  check_val_every_n_epoch: 4
