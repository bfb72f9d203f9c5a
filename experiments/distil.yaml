# A student for scanning: a small network, run once a frame, that learns from --model.teacher and takes its split.
# Add --data.unlabelled with your own videos or folders, and export the result with --int8.
model:
  class_path: wce_lightning.training.tasks.Student
  init_args:
    backbone: resnet18
    pretrained: true
    stages: 3
    whiten: true
    rotations: 1
    gallery_per_class: 50
    optimizer:
      name: adamw
      lr: 0.003
      head_lr: 0.005
      weight_decay: 0.01
      schedule: cosine
      warmup: 0.1
data:
  class_path: wce_lightning.training.unlabelled.UnlabelledDataModule
  init_args:
    image_size: 96
    source_size: 160  # the teacher is shown frames of this size, which is strong.yaml's
    batch_size: 16
    balance: 0.5
    augmentation:
      crop_area: 0.9
      vertical_flip: true
      rotate: true
      exposure: 0.1
trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
