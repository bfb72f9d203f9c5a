# Saliency Augmentor + DSCL pretraining, as in Qiu et al. (arXiv 2401.05771). It needs a GPU;
# add overlays/quick.yaml on a laptop. Follow it with probe.yaml.
model:
  class_path: wce_lightning.training.tasks.DSCL
  init_args:
    backbone: resnet50
    pretrained: false
    temperature: 0.07
    saliency_temperature: 0.1
    optimizer:
      name: sgd
      lr: 0.01
      saliency_lr: 0.1
      map_lr: 0.0001
      weight_decay: 0.0005
data:
  image_size: 224
  source_size: 512
  batch_size: 32
  source_balance: false  # as in the paper, each frame is drawn once an epoch
trainer:
  max_epochs: 200
