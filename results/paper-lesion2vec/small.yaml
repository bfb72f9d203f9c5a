# Lesion2Vec at a size that a CPU trains in minutes. Give it after lesion2vec.yaml.
data:
  image_size: 128
  source_size: 224
trainer:
  max_epochs: 7
