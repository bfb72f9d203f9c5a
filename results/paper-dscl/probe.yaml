# The probe trains for the paper's ten epochs, however long the pretraining is.
trainer:
  max_epochs: 10
