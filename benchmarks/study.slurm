#!/usr/bin/env bash
# The study at the paper's size, on a Slurm cluster. From the root of the checkout:
#   ./run true && sbatch benchmarks/study.slurm FOLDER
# Submit it again after a time-out, with any number of tasks: it resumes.
#SBATCH --job-name=duhem-study
#SBATCH --ntasks=60
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=3G
#SBATCH --time=08:00:00
#SBATCH --requeue
set -euo pipefail

# A comparison has 30 trainings, so a multiple of 30 tasks leaves none idle.
export OMP_NUM_THREADS=1
exec ./run mpiexec -n "$SLURM_NTASKS" python benchmarks/study.py "${PRESET:-paper}" "${1:?name a folder}"
