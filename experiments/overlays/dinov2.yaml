# For strong.yaml: DINOv2's small ViT. At a CNN's rates a ViT forgets its pretraining and predicts one class.
model:
  init_args:
    backbone: vit_small_patch14_dinov2.lvd142m
    stages: 0
    whiten: false
    head_norm: false  # the ViT already ends in a normalisation layer
    drop_path: 0.1
    optimizer:
      name: adamw
      lr: 0.0001
      head_lr: 0.002
      layer_decay: 0.85
      weight_decay: 0.05
      decay_norms: false
data:
  image_size: 224
