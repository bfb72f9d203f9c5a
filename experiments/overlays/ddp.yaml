# Every GPU of the machine. data.batch_size counts for each device; the losses see the joined batch.
data:
  num_workers: 4
trainer:
  strategy: ddp
  devices: auto
  sync_batchnorm: true
