#!/usr/bin/env bash
# Trains on a SLURM cluster, with one worker for each GPU. It takes the arguments of `explore train`:
# sbatch tools/train.sbatch pointnav_ddppo --out runs/big TRAIN.TOTAL_STEPS 1e9
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
# Two minutes before the limit, the run saves and puts itself back in the queue.
#SBATCH --signal=USR2@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --kill-on-bad-exit=0 --wait=90 explore train "$@"
