# The DSCL paper's data: CAD-CAP and KID as one set of three classes, in five grouped folds.
# The paper splits at random by frame, which leaks. To repeat that, add --data.split random.
data:
  root: [data/CAD-CAP, data/KID]
  label_map:
    normal: normal
    normal-small-bowel: normal
    vascularlesions: vascular
    vascular: vascular
    inflammatory: inflammatory
    "*": null
