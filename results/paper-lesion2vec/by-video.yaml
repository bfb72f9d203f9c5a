# Each half of the patients or videos is held out in turn. Kvasir-Capsule has bleeding in two videos only.
data:
  split: grouped
  folds: 2
  test_fraction: null
  val_fraction: 0
