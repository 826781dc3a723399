# What the Slurm scripts share. They source it from the root of the checkout.
export OMP_NUM_THREADS=1

# Runs `duhem ARGUMENT...` on all the job's tasks. At the time limit, the job goes back into the
# queue, up to REQUEUES times, and then resumes.
launch() {
    trap requeue_if_timed_out TERM
    # A shell runs no trap while it waits for a command in the foreground.
    ./run ${LAUNCHER:-mpiexec -n $SLURM_NTASKS} duhem "$@" &
    wait $!
}

requeue_if_timed_out() {
    # scancel sends the same signal.
    if [[ $(squeue --noheader --jobs "$SLURM_JOB_ID" --states all --format %r) == TimeLimit ]] &&
        ((${SLURM_RESTART_COUNT:-0} < ${REQUEUES:-20})); then
        scontrol requeue "$SLURM_JOB_ID"
    fi
    exit 143
}
