#!/usr/bin/env bash
# The paper's dataset for one material, on a Slurm cluster. From the root of the checkout:
#   ./run true && sbatch examples/rve.slurm polycrystal
# The arguments are CASE [OUTPUT] [OPTION...], with the options of `duhem rve`. PATHS replaces the
# 256 paths, and PATHS=case leaves them to the case or to --follow.
#SBATCH --job-name=duhem-rve
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
. examples/slurm.sh

case=${1:?name a built-in case or a TOML file}
shift
output=$(basename "$case" .toml).h5
if [[ $# -gt 0 && $1 != -* ]]; then
    output=${1:-$output}
    shift
fi
if [[ ${PATHS:-} != case ]]; then
    set -- --paths "${PATHS:-256}" "$@"
fi
launch rve "$case" -o "$output" "$@"
