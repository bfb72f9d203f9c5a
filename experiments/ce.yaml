# The baseline: plain cross-entropy, with the backbone and schedule of dscl.yaml.
model:
  class_path: wce_lightning.training.tasks.CrossEntropy
  init_args:
    backbone: resnet50
    pretrained: false
    optimizer:
      name: sgd
      lr: 0.01
      weight_decay: 0.0005
data:
  image_size: 224
  batch_size: 32
  source_balance: false  # as in the paper, each frame is drawn once an epoch
trainer:
  max_epochs: 200
