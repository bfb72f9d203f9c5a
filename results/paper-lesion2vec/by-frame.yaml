# The paper's split: 30% of the frames, dealt at random, are tested. It leaks.
data:
  split: random
  test_fraction: 0.3
  val_fraction: 0
