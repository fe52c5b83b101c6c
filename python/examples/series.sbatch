#!/bin/bash
# A series on 4 nodes of 4 GPUs each, with exabragg on the PATH:
#   sbatch series.sbatch job.toml set.h5
# If the time runs out or a node fails, submit it again: it goes on where it stopped.
#SBATCH --job-name=exabragg
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=1:00:00
#SBATCH --signal=TERM@60
#SBATCH --requeue
set -eu

# Some versions of srun do not inherit --cpus-per-task, and compression needs the cores.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}
srun --kill-on-bad-exit exabragg simulate "$1" -o "$2" --resume
