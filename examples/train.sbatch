#!/bin/bash
#SBATCH --job-name=train
#SBATCH --gres=gpu:2
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=12:00:00
#SBATCH --output=logs/%x-%j.out
#SBATCH --signal=B:USR1@120
#GPOOL --estimate=3h

# Two minutes before the limit, queue this job again; train.py resumes from its checkpoint.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1

torchrun --nproc_per_node="$SLURM_GPUS_ON_NODE" train.py "$@" &
wait $!
