#!/usr/bin/env bash
# Solves a structural case on a Slurm cluster. From the root of the checkout:
#   ./run true && sbatch examples/solve.slurm part.toml -o results
# The arguments are those of `duhem solve`.
#SBATCH --job-name=duhem-solve
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
. examples/slurm.sh

launch solve "$@"
