# The DSCL paper's data: CAD-CAP and KID as one set of three classes, in five random folds.
data:
  root: [data/CAD-CAP, data/KID]
  split: random
  label_map:
    normal: normal
    normal-small-bowel: normal
    vascularlesions: vascular
    vascular: vascular
    inflammatory: inflammatory
    "*": null
