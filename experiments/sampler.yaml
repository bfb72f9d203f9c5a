# The saliency sampler of Recasens et al. (ECCV 2018), a baseline of the DSCL paper.
model:
  class_path: wce_lightning.training.tasks.SaliencySampling
  init_args:
    backbone: resnet50
    saliency_backbone: resnet18
    pretrained: false
    optimizer:
      name: sgd
      lr: 0.01
      map_lr: 0.0001
      weight_decay: 0.0005
data:
  image_size: 224
  source_size: 512
  batch_size: 32
  source_balance: false  # as in the paper, each frame is drawn once an epoch
trainer:
  max_epochs: 200
