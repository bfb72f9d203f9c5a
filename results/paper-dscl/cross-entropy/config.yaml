# ce.yaml with small.yaml, trained by version 0.2.0 on a CPU. results/papers/frames.py draws the frames and labels.
# see-ai.csv has its predictions for the held-out third, and kvasir.csv those for the other hospital.
# The starting weights are untrained. As in the authors' code, no BatchNorm starts at zero:
#   torch.manual_seed(0)
#   torch.save(timm.create_model("resnet18", zero_init_last=False).state_dict(), "resnet18-random.pt")
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  logger: false
  callbacks: null
  fast_dev_run: false
  max_epochs: 100
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: wce_lightning.training.tasks.CrossEntropy
  init_args:
    backbone: resnet18
    pretrained: false
    weights: resnet18-random.pt
    optimizer:
      name: sgd
      lr: 0.01
      head_lr: null
      saliency_lr: null
      map_lr: 0.0001
      momentum: 0.9
      weight_decay: 0.0005
      schedule: cosine
      warmup: 0.0
      layer_decay: 1.0
      decay_norms: true
    class_weights: 0.0
    label_smoothing: 0.0
    checkpoint_activations: false
    gallery_per_class: 500
    average: 0.0
    calibration: null
    compile: false
data:
  root: frames/see-ai.csv
  split: official
  fold: 1
  folds: 5
  test_fraction: null
  val_fraction: 0.0
  split_seed: 0
  label_map: null
  unseen: null
  image_size: 96
  source_size: 224
  field_of_view: true
  center_crop: 1.0
  batch_size: 32
  augmentation:
    crop_area: 0.8
    horizontal_flip: true
    vertical_flip: false
    rotate: false
    simclr: false
    exposure: 0.0
    colour: 0.0
    steps: null
  balance: 0.0
  frames_per_class: null
  views_per_epoch: null
  num_workers: null
  cache_gb: 20.0
  columns: null
  roles: null
  keep_split: null
  on_device: null
wandb:
  mode: disabled
  project: wce-lightning
  entity: null
  group: null
  frames: false
