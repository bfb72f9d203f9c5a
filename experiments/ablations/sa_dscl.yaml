# A row of the DSCL paper's Table 2: the Augmentor's views with DSCL. Give it after dscl.yaml.
model:
  init_args:
    augmentor: true
    decoupled: true
