#!/bin/bash
# One run on two nodes of four GPUs: sbatch experiments/slurm/nodes.sbatch DATA OUT
# Eight batches of 4 join to the paper's 32. Submit it again to continue from the last saved epoch.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=6
#SBATCH --time=24:00:00

srun wce fit --config experiments/dscl.yaml --config experiments/overlays/ddp.yaml \
  --trainer.num_nodes "$SLURM_NNODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" \
  --data.root "$1" --data.batch_size 4 --out "$2" --resume
