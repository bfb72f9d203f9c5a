# fast.yaml with DSCL on two plain views of each frame. Give it after fast.yaml, and halve the epochs for equal time.
model:
  init_args:
    second_view: plain
    local_evidence: false
data:
  batch_size: 8
