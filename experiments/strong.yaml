# The recipe to start from: a broadly pretrained ConvNeXt, fine-tuned gently so that it holds on new patients.
# Add overlays/gpu.yaml on a GPU. fast.yaml is quicker, in training and far more so in scanning.
model:
  class_path: wce_lightning.training.tasks.OneStage
  init_args:
    backbone: convnext_tiny.fb_in22k
    pretrained: true
    stages: 3
    whiten: false
    head_norm: true
    drop_path: 0.1
    local_evidence: true
    rotations: 2
    average: 0.1
    label_smoothing: 0.05
    gallery_per_class: 100
    optimizer:
      name: adamw
      lr: 0.0003
      head_lr: 0.002
      layer_decay: 0.9
      weight_decay: 0.05
      decay_norms: false
      schedule: cosine
      warmup: 0.1
data:
  image_size: 160
  source_size: 320
  batch_size: 32
  balance: 0.5
  video_balance: 0.5
  augmentation:
    crop_area: 0.9
    vertical_flip: true
    rotate: true
    exposure: 0.25
    colour: 0.1
    saturation: 0.3
    contrast: 0.25
trainer:
  max_epochs: 12
  check_val_every_n_epoch: 4
