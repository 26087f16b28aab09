#!/usr/bin/env bash
# A job that brings its own aggregators: sbatch aggregators.sbatch python train.py
#
# The first component trains, and the second reduces. Adapt their partitions and sizes. For the full gain, the
# aggregators' links together should be as fast as those of the training nodes together.
#
#SBATCH --job-name=train --partition=gpu --nodes=8 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=12
#SBATCH hetjob
#SBATCH --partition=cpu --nodes=8 --ntasks-per-node=1 --cpus-per-task=16 --mem=8G
set -euo pipefail

readonly port=$((30000 + SLURM_JOB_ID % 2000))
readonly log=aggregators-$SLURM_JOB_ID.log
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST_HET_GROUP_1")

WEFT_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export WEFT_TOKEN

# The loss of an aggregator need not end the others: its work moves to them.
# Each stops in good order when srun's input ends. A signal to srun would kill them, and log that as an error.
: >"$log"
# shellcheck disable=SC2016
exec {input}> >(srun --het-group=1 --cpus-per-task="$SLURM_CPUS_PER_TASK_HET_GROUP_1" --kill-on-bad-exit=0 --no-kill \
  sh -c '"$@" & cat; kill $!; wait $!' sh weft aggregator --listen "0.0.0.0:$port" --memory 4G --verbose >>"$log" 2>&1)
aggregators=$!
trap 'exec {input}>&-; wait "$aggregators" || true' EXIT

# Ranks leave out any that has not started by then.
for _ in {1..60}; do
  (($(grep -c 'weft aggregator: listening on' "$log") < ${#hosts[@]})) || break
  sleep 1
done

WEFT_AGGREGATORS=$(IFS=, && echo "${hosts[*]/%/:$port}")
export WEFT_AGGREGATORS NCCL_NET_PLUGIN=weft NCCL_NET=weft NCCL_COLLNET_ENABLE=1
srun --het-group=0 --cpus-per-task="$SLURM_CPUS_PER_TASK_HET_GROUP_0" "$@"
