# A search over the quick cross-entropy recipe, on the frames in data/. Validation frames score each trial.
#   wandb sweep experiments/wandb/sweep.yaml
#   wandb agent ENTITY/PROJECT/SWEEP
# A sweep is steered from the W&B server, so its trials run online.
program: wce
method: bayes
run_cap: 20
metric:
  name: val/balanced_accuracy
  goal: maximize
parameters:
  model.optimizer.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.005
  model.label_smoothing:
    values: [0.0, 0.1]
  data.balance:
    values: [0.0, 0.5, 1.0]
command:
  - ${program}
  - fit
  - --config
  - experiments/ce.yaml
  - --config
  - experiments/overlays/quick.yaml
  - --wandb.mode
  - online
  - ${args}
