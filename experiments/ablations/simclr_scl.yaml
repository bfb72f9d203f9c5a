# A row of the DSCL paper's Table 2: five SimCLR views with SCL. Give it after dscl.yaml.
model:
  init_args:
    augmentor: false
    decoupled: false
data:
  augmentation:
    simclr: true
