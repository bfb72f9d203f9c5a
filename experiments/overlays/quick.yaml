# Makes any experiment fit a laptop. Give it after the experiment.
model:
  init_args:
    backbone: resnet18
    pretrained: true
    gallery_per_class: 200
    optimizer:
      name: adamw
      lr: 0.001
      head_lr: 0.005
      saliency_lr: 0.001
      weight_decay: 0.01
      schedule: cosine
      warmup: 0.15
data:
  image_size: 128
  source_size: 256
  batch_size: 32
  balance: 0.5
  views_per_epoch: 6000
  augmentation:
    vertical_flip: true
    rotate: true
trainer:
  max_epochs: 12
