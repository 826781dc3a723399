#!/usr/bin/env bash
# Learns a microstructure to a stated accuracy on a Slurm cluster. From the root of the checkout:
#   ./run true && sbatch examples/learn.slurm alloy -o alloy.onnx --target 1 --minutes 200
# The arguments are those of `duhem learn`.
#SBATCH --job-name=duhem-learn
#SBATCH --ntasks=16
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
. examples/slurm.sh

launch learn "$@"
