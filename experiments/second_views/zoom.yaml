# fast.yaml with DSCL on each frame and its zoom. Give it after fast.yaml, and halve the epochs for equal time.
model:
  init_args:
    second_view: zoom
    local_evidence: false
data:
  batch_size: 8
