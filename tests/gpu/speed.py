"""The part `speed` of the script `run`."""

import argparse
import collections
import contextlib
import json
import os
import pathlib
import statistics
import subprocess
import tempfile

from jobs import Failure, aggregators, namespaces, on_host, run_together, show_notable_lines

MOST_WORKERS = 6
# NCCL reads a NIC's speed from /sys, which shows the namespace of whoever mounted it.
WITH_OWN_SYSFS = ["unshare", "--mount", "sh", "-ec", 'mount -t sysfs sysfs /sys; exec "$@"', "sh"]


def variables(text):
    return dict(word.split("=", 1) for word in text.split())


def add_speed_arguments(add):
    add("--collective", default="all-reduce", help="one or more, such as all-gather,all-to-all; default: %(default)s")
    add("--values", default="bf16", help="one or more of random, and the normally distributed bf16, fp32 and bf16-in-fp32; default: %(default)s")
    add("--sizes", default="8,64K,1M,16M,128M", help="bytes per rank; default: %(default)s")
    add("--ranks-per-node", type=int, default=1, help="more than one needs NCCL 2.30")
    add("--cores", type=int, help="for each rank; default: all are shared out")
    add("--gbit", type=float, help="limits each node's link, both ways")
    add("--mtu", type=int, default=9000, help="default: %(default)s")
    add("--aggregators", type=int, default=0, help="starts so many on nodes of their own, for contenders that enable CollNet")
    add("--repetitions", type=int, default=3, help="runs per contender; default: %(default)s")
    add("--also", type=variables, action="append", default=[], metavar="VARIABLES", help="another contender")
    add("--peer", nargs=2, action="append", default=[], metavar=("NCCL_NET", "PATH"), help="another plugin")
    add("--without", action="append", default=[], choices=("Socket", "weft"), help="leaves this contender out")
    add("--json", type=argparse.FileType("a"), metavar="FILE", help="also append a line of JSON per table")


def shell(script, host=None):
    subprocess.run([*(on_host(host) if host else []), "sh", "-ec", script], check=True, timeout=20)


@contextlib.contextmanager
def cluster(count, mtu, gbit):
    """Yields a process id and an address for each host. They are on one switch."""
    shape = f"root tbf rate {gbit}gbit burst 512k latency 20ms"
    with namespaces(count + 1) as (switch, *hosts):
        addresses = [f"192.0.2.{index + 1}" for index in range(count)]
        shell(f"ip link add switch mtu {mtu} up type bridge", switch)
        for host, address in zip(hosts, addresses):
            shell(f"ip link add p{host} mtu {mtu} master switch up type veth peer name eth0 mtu {mtu} netns {host}", switch)
            shell(f"ip link set lo up; ip link set eth0 addrgenmode none; ip address add {address}/24 dev eth0; ip link set eth0 up", host)
            if gbit:
                shell(f"tc qdisc add dev p{host} {shape}", switch)
                shell(f"tc qdisc add dev eth0 {shape}", host)
        for host in hosts:
            shell("until ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done", host)
        yield list(zip(hosts, addresses))


def summarise(runs):
    """`runs` maps a case and then a contender to its results. The first contender is the baseline."""
    for (collective, values, size), by_contender in runs.items():
        baseline = None
        for name, results in by_contender.items():
            fields = ("median_us", "gb_s", "cpu_s_per_gb", "network_cpu_s_per_gb", "cores")
            medians = {field: statistics.median(result[field] for result in results) for field in fields}
            baseline = baseline or medians["median_us"]
            each = [result["median_us"] for result in results]
            case = {"collective": collective, "values": values, "bytes": size, "contender": name}
            yield {**case, **medians, "speed_up": round(baseline / medians["median_us"], 3), "us_per_run": each}


def print_comparison(rows):
    layout = "{bytes:>10} {median_us:>9.1f} {gb_s:>7.3f} {speed_up:>7.2f}x {cores:>5.1f} {network_cpu_s_per_gb:>9.3g}"
    last_title = None
    for row in rows:
        if (title := "{collective} of {values}".format(**row)) != last_title:
            print(f"{title}\n{'bytes':>10} {'us':>9} {'GB/s':>7} {'speed-up':>8} {'cores':>5} {'CPU s/GB':>9}  contender (us per run)")
        last_title = title
        each = " ".join(f"{us:.0f}" for us in row["us_per_run"])
        print(f"{layout.format(**row)}  {row['contender']} ({each})")


def contenders_of(args):
    contenders = {"Socket": {"NCCL_NET": "Socket"}, "weft": {}}
    for network, path in args.peer:
        contenders[network] = {"NCCL_NET": network, "NCCL_NET_PLUGIN": str(pathlib.Path(path).resolve())}
    for settings in args.also:
        contenders[" ".join(map("=".join, settings.items()))] = settings
    for settings in contenders.values():
        settings.setdefault("NCCL_NET_PLUGIN", "none" if settings.get("NCCL_NET") == "Socket" else str(args.plugin))
    return {name: settings for name, settings in contenders.items() if name not in args.without}


def compare(args, ranks, command, common, folder):
    runs = collections.defaultdict(lambda: collections.defaultdict(list))
    contenders = contenders_of(args)
    try:
        for _ in range(args.repetitions):
            for name, settings in contenders.items():
                printed = run_together([command], common | settings, folder, args.timeout)
                show_notable_lines(args, printed)
                for result in (json.loads(line) for line in printed.splitlines() if line.startswith('{"collective"')):
                    runs[result["collective"], result["values"], result["bytes"]][name].append(result)
    except Failure as failure:
        raise Failure(f"{name}: {failure}") from None
    finally:
        rows = list(summarise(runs))
        print_comparison(rows)
        if args.json:
            setup = {name: getattr(args, name) for name in ("ranks_per_node", "cores", "gbit", "mtu", "aggregators")}
            print(json.dumps({"collective": args.collective, "ranks": ranks, **setup, "results": rows}), file=args.json, flush=True)


@contextlib.contextmanager
def nodes_as_threads(args, ranks):
    """Yields what goes in front of the program, its settings, its folder, and the hosts that are left for aggregators."""
    nodes = -(-ranks // args.ranks_per_node)
    cpus = sorted(os.sched_getaffinity(0))[: args.cores and args.cores * ranks]
    # Nodes in different namespaces cannot count each other, so they are told what each would work out on its own cores.
    workers = min(MOST_WORKERS, max(len(cpus) // nodes - 2 * args.ranks_per_node, 0))
    common = {"NCCL_SOCKET_IFNAME": "eth0", "NCCL_RAS_ENABLE": "0", "WEFT_WORKERS": str(workers), "WEFT_TOKEN": os.urandom(16).hex()}
    if args.ranks_per_node > 1:
        common |= {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_NVLS_ENABLE": "0"}
    with cluster(nodes + args.aggregators, args.mtu, args.gbit) as hosts, tempfile.TemporaryDirectory() as folder:
        for node, (host, _) in enumerate(hosts[:nodes]):
            pathlib.Path(folder, f"network-{node}").symlink_to(f"/proc/{host}/ns/net")
        yield [*on_host(hosts[0][0]), *WITH_OWN_SYSFS, "taskset", "--cpu-list", ",".join(map(str, cpus))], common, folder, hosts[nodes:]


def time_ranks(args, ranks):
    with nodes_as_threads(args, ranks) as (prefix, common, folder, spare_hosts):
        command = [*prefix, args.program, "speed", args.libnccl, folder, ranks, args.ranks_per_node, args.collective, args.values, args.sizes]
        with aggregators(args, args.aggregators, "rdma", common | {"WEFT_WORKERS": "0"}, spare_hosts) as addresses:
            compare(args, ranks, command, common | {"WEFT_AGGREGATORS": ",".join(addresses)}, folder)


def speed(args):
    for ranks in args.ranks or (2,):
        link = f"{args.gbit:g} Gbit/s" if args.gbit else "unshaped"
        print(f"speed, {ranks} ranks, {link}, medians of {args.repetitions} runs; CPU is that of NCCL's proxies and the network")
        time_ranks(args, ranks)
