# Sourced by the *.test scripts. Arguments given to such a script go to the program that it runs.

PATH=$PATH:/usr/sbin:/sbin
programs=tests/functional

# Runs a command in a network of its own, where it may make more. Only root can do without a user namespace.
isolated() {
  if unshare --net true 2>/dev/null; then
    unshare --net "$@"
  else
    unshare --map-root-user --net "$@"
  fi
}

can_isolate() { isolated ip link add name one type veth peer name two; }

need_namespaces() {
  command -v ip >/dev/null || { echo "This test needs iproute2." >&2; exit 99; }
  can_isolate || { echo "Skipped: this system does not allow network namespaces with veth links."; exit 77; }
}

scenarios() {
  need_namespaces
  isolated $programs/run-scenarios "$@" ${SCENARIO_OPTIONS:-}
}

# contract RANKS PROTOCOL WORKERS [OPTION...]
contract() {
  ranks=$1
  export WEFT_PROTOCOL="$2" WEFT_WORKERS="$3"
  shift 3
  echo "== $ranks ranks, protocol $WEFT_PROTOCOL, $WEFT_WORKERS workers $*"
  # Open MPI leaks from modules that it has unloaded by the end, which no suppression can name.
  export ASAN_OPTIONS="detect_leaks=0:${ASAN_OPTIONS-}"
  # MPI only starts the ranks and carries their handles, through shared memory.
  session=$(mktemp -d)
  set -- mpirun -np "$ranks" --allow-run-as-root --oversubscribe --bind-to none --mca orte_tmpdir_base "$session" \
    --mca plm_rsh_agent false --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader --mca mtl '^ofi,psm,psm2' \
    --mca osc sm --mca btl_vader_single_copy_mechanism none --mca btl_vader_backing_directory "$session" \
    $programs/run-contract "$@"
  status=0
  if can_isolate; then
    isolated sh -c 'ip link set lo up && exec "$@"' sh "$@" || status=$?
  else
    "$@" || status=$?
  fi
  rm -rf "$session"
  return $status
}
