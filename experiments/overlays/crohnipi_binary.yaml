# CrohnIPI as lesion or normal.
data:
  label_map:
    "N": normal
    "*": lesion
