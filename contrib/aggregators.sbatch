#!/usr/bin/env bash
# A job that brings its own aggregators: sbatch aggregators.sbatch python train.py
#
# The first component trains, and the second reduces. Adapt their partitions and sizes. For the full gain, the
# aggregators' links together should be as fast as those of the training nodes together.
#
#SBATCH --job-name=train --partition=gpu --nodes=8 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=8
#SBATCH hetjob
#SBATCH --partition=cpu --nodes=8 --ntasks-per-node=1 --cpus-per-task=16 --mem=8G
set -euo pipefail

readonly port=$((30000 + SLURM_JOB_ID % 2000))
readonly log=aggregators-$SLURM_JOB_ID.log
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST_HET_GROUP_1")

WEFT_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
WEFT_AGGREGATORS=$(IFS=, && echo "${hosts[*]/%/:$port}")
export WEFT_TOKEN WEFT_AGGREGATORS

# The loss of an aggregator need not end the others: its work moves to them. Some releases of srun do not take the
# CPUs per task from the job.
srun --het-group=1 --job-name=aggregators --cpus-per-task="${SLURM_CPUS_PER_TASK_HET_GROUP_1:-1}" \
  --kill-on-bad-exit=0 --no-kill weft aggregator --listen "0.0.0.0:$port" --memory 4G --verbose >"$log" 2>&1 &
aggregators=$!

# srun answers SIGTERM by killing its tasks, so the signal goes to them. Any that is left ends with the job.
stopAggregators() {
  local step
  step=$(squeue --steps --noheader --jobs="$SLURM_JOB_ID" --format='%i %j' | awk '$2 == "aggregators" { print $1 }')
  [[ -n $step ]] && scancel --signal=TERM "$step" && timeout 20 tail --pid="$aggregators" -f /dev/null
}
trap 'stopAggregators || true' EXIT

# Ranks begin without any that has not started by then, and take it up later.
deadline=$((SECONDS + 60))
until weft aggregator --probe "$WEFT_AGGREGATORS" >/dev/null 2>&1 || ((SECONDS > deadline)); do sleep 1; done

export NCCL_NET_PLUGIN=weft NCCL_NET=weft NCCL_COLLNET_ENABLE=1
srun --het-group=0 --cpus-per-task="${SLURM_CPUS_PER_TASK_HET_GROUP_0:-1}" "$@"
