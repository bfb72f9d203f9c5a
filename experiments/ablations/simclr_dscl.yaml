# A row of the DSCL paper's Table 2: five SimCLR views with DSCL. Give it after dscl.yaml.
model:
  init_args:
    augmentor: false
    decoupled: true
data:
  augmentation:
    simclr: true
