# The DSCL paper at a size that a CPU can train. Give it after ce.yaml, sampler.yaml or dscl.yaml.
model:
  init_args:
    backbone: resnet18
data:
  image_size: 96
  source_size: 224
trainer:
  max_epochs: 100
