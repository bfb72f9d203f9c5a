#!/bin/bash
# One job for each fold: sbatch experiments/slurm/folds.sbatch DATA OUT
# Submit it again after a time limit. Finished folds are skipped, and the last to end pools them all.
#SBATCH --array=1-5
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00

exec wce cv --config experiments/dscl.yaml --data.root "$1" --data.num_workers 6 \
  --out "$2" --folds "$SLURM_ARRAY_TASK_ID"
