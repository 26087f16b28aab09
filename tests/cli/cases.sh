# shellcheck shell=bash disable=SC2034
# What the tests of the tool share. Each sources this, defines functions named case_*, and calls runCases "$@".

PATH=$PATH:/usr/sbin

# A network namespace frees every port. Where there is none to be had, traffic still keeps to loopback.
if [[ -z ${IN_NAMESPACE:-} ]] && unshare --map-root-user --net true 2>/dev/null; then
  IN_NAMESPACE=1 exec unshare --map-root-user --net "$0" "$@"
fi
[[ -z ${IN_NAMESPACE:-} ]] || ip link set lo up

build=${top_builddir:-$PWD}
weft=$build/weft
plugin=$build/.libs/libnccl-net-weft.so
faulty=$build/tests/cli/.libs/faulty_plugin.so
port=$((10000 + $$ % 9000))
work=$(mktemp -d)
export WEFT_NICS=lo FAULTY_INNER=$plugin

cleanUp() {
  local running
  running=$(jobs -p)
  disown -a # or bash would report each death
  xargs -r kill -KILL <<<"$running" 2>/dev/null || true
  rm -rf "$work"
}
trap cleanUp EXIT

fail() {
  echo "FAILED: $*"
  tail -n 30 "$work"/*.txt
  exit 1
}

needNamespaces() { [[ -n ${IN_NAMESPACE:-} ]] || { echo "Skipped: this system does not allow user namespaces." && exit 77; }; }

succeeds() { timeout 120 "$@" >"$work/out.txt" 2>"$work/err.txt" || fail "exit status $? from: $*"; }
printed() { grep -qE -- "$1" "$work/${2:-out}.txt" || fail "no '$1' in ${2:-out}.txt"; }
jsonHas() { jq -e "$1" "$work/out.txt" >/dev/null || fail "the JSON does not satisfy: $1"; }

failsWith() {
  local message=$1 status=0
  shift
  timeout 120 "$@" >"$work/out.txt" 2>"$work/err.txt" || status=$?
  ((status == 1 || status == 2)) || fail "exit status $status from: $*"
  printed "error: .*$message" err
}

exitsWith() {
  local status=0
  timeout 120 "${@:2}" >"$work/out.txt" 2>"$work/err.txt" || status=$?
  ((status == $1)) || fail "exit status $status, not $1, from: ${*:2}"
}

eventually() {
  for _ in {1..600}; do
    if "$@" 2>/dev/null; then return; fi
    sleep 0.1
  done
  fail "never true: $*"
}

# Starts a command in the background, with its output in NAME.txt and its process id in $started.
start() {
  local name=$1
  shift
  : >"$work/$name.txt"
  "$@" >>"$work/$name.txt" 2>&1 &
  started=$!
}

# addHosts HOSTS RAILS: node0 and up. The NIC ethR of host H has the address 10.77.R.(H+1), and ends in the port nodeH-ethR.
addHosts() {
  needNamespaces
  unset WEFT_NICS NCCL_SOCKET_IFNAME
  local host rail
  for ((rail = 0; rail < $2; ++rail)); do ip link add "switch$rail" up type bridge; done
  for ((host = 0; host < $1; ++host)); do
    unshare --net --uts sh -c "hostname node$host && ip link set lo up && touch '$work/up$host' && exec sleep 600" >/dev/null 2>&1 &
    printf '#!/bin/sh\nexec nsenter --target %s --net --uts "$@"\n' $! >"$(onHost $host)"
    chmod +x "$(onHost $host)"
    eventually test -e "$work/up$host"
    for ((rail = 0; rail < $2; ++rail)); do
      ip link add "node$host-eth$rail" master "switch$rail" up type veth peer name "eth$rail" netns $!
      on $host ip -batch - <<<"address add 10.77.$rail.$((host + 1))/24 dev eth$rail"$'\n'"link set eth$rail up"
    done
  done
  for ((host = 0; host < $1; ++host)); do eventually linksAreUp $host "$2"; done
}

linksAreUp() { (($(on "$1" ip -o link | grep -c 'state UP') == $2)); }

# The path of a program that runs its arguments on that host.
onHost() { echo "$work/on$1"; }
on() { "$(onHost "$1")" "${@:2}"; }

# The path of an mpirun that knows the hosts by their addresses on rail 0.
mpirunOnHosts() {
  cat >"$work/rsh" <<END
#!/bin/sh
host=\$((\${1##*.} - 1))
shift
exec "$work/on\$host" sh -c "\$*"
END
  cat >"$work/mpirun" <<END
#!/bin/sh
exec mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "$work/rsh" --mca plm_rsh_no_tree_spawn 1 \\
  --mca orte_tmpdir_base "$work" "\$@"
END
  chmod +x "$work/rsh" "$work/mpirun"
  echo "$work/mpirun"
}

hasEnded() { [[ ! -e /proc/$1 ]] || grep -q '^State:.Z' "/proc/$1/status"; }

# The arguments name the cases to run; the default is all.
runCases() {
  local name cases=("$@")
  ((${#cases[@]})) || mapfile -t cases < <(compgen -A function case_)
  for name in "${cases[@]}"; do
    echo "${name#case_}"
    rm -rf "${work:?}"/*
    "case_${name#case_}"
  done
}

# The same for cases that mostly wait. Each runs in a script of its own. $CASES may hold a pattern that picks some.
runCasesAtOnce() {
  local name pid pids=() status=0
  if (($#)); then
    runCases "$@"
    return
  fi
  rm -f "$work"/*.log
  for name in $(compgen -A function case_ | grep -P "${CASES:-}"); do
    "$0" "$name" >"$work/$name.log" 2>&1 &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=$(($? == 77 && status != 1 ? 77 : 1)); done
  cat "$work"/*.log
  return $status
}
