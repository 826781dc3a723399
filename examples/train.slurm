#!/usr/bin/env bash
# Trains a model on a Slurm cluster. From the root of the checkout:
#   ./run true && sbatch examples/train.slurm alloy.h5 -o alloy.onnx --minutes 20
# The arguments are those of `duhem train`.
#SBATCH --job-name=duhem-train
#SBATCH --ntasks=16
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
. examples/slurm.sh

launch train "$@"
