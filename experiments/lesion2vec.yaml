# Lesion2Vec (Adewole et al.). The paper also uses the backbones alexnet and vgg19.
# The paper splits at random by frame, which leaks. To repeat that, add --data.split random.
model:
  class_path: wce_lightning.training.tasks.Triplet
  init_args:
    backbone: resnet50
    pretrained: true
    embedding_size: 128
    margin: 0.2
    distance: squared
    mining: all
    optimizer:
      name: sgd
      lr: 0.001
      weight_decay: 0.0
      schedule: constant
data:
  test_fraction: 0.3
  image_size: 224
  center_crop: 0.868  # 500 of 576 px
  batch_size: 32
  frames_per_class: 8
  augmentation:
    crop_area: 1.0
    vertical_flip: true
    rotate: true
trainer:
  max_epochs: 150
