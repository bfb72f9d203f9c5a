# A tiny network from random weights: enough for generated frames, and it needs no download.
model:
  init_args:
    backbone: test_resnet
    pretrained: false
    optimizer:
      name: adamw
      lr: 0.003
      head_lr: 0.02
      saliency_lr: 0.003
      schedule: cosine
      warmup: 0.1
data:
  image_size: 64
  source_size: 128
  batch_size: 24
trainer:
  max_epochs: 5
