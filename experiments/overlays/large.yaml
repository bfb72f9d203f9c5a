# Scales fast.yaml for one GPU. These settings have not been tuned.
model:
  init_args:
    backbone: resnet50
    gallery_per_class: 500
    optimizer:
      lr: 0.001
      weight_decay: 0.05
data:
  image_size: 256
  source_size: 512
  batch_size: 64
  num_workers: 8
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 10
