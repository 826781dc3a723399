#!/usr/bin/env bash
# The paper's dataset for one material, on a Slurm cluster. From the root of the checkout:
#   ./run true && sbatch examples/rve.slurm polycrystal
# Submit it again after a time-out, with any number of tasks: it resumes.
#SBATCH --job-name=duhem-rve
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

case=${1:?name a built-in case or a TOML file}
output=${2:-$(basename "$case" .toml).h5}

# The environment's MPICH reads the allocation, and starts one rank for each task.
export OMP_NUM_THREADS=1
./run mpiexec -n "$SLURM_NTASKS" duhem rve "$case" -o "$output" --paths "${PATHS:-256}"
