"""What the parts `one-sided` and `one-sided-speed` of the script `run` need besides its means of starting ranks."""

import collections
import functools
import pathlib
import re
import statistics
import subprocess
import tempfile

from jobs import Failure, run_together, show_notable_lines
from speed import nodes_as_threads

BUILD_FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def build_cases(headers):
    library = pathlib.Path(BUILD_FOLDER.name, "cases.so")
    source = pathlib.Path(__file__).resolve().with_name("one_sided") / "cases.cu"
    flags = ["-std=c++17", "-arch=native", "--expt-relaxed-constexpr", "-Wno-deprecated-declarations", "-shared", "-Xcompiler=-fPIC"]
    if subprocess.run(["nvcc", *flags, f"-I{headers}", source, "-o", library], check=False).returncode != 0:
        raise Failure(f"cannot compile the kernels against {headers}")
    return library


def command_for(args, case):
    """The folder, the number of ranks and the rank follow it."""
    return [args.program, "one-sided", build_cases(args.libnccl.parents[1] / "include"), case, args.libnccl]


def time_case(args, ranks, case, contenders):
    times = collections.defaultdict(lambda: collections.defaultdict(list))
    with nodes_as_threads(args, ranks) as (prefix, settings, folder, _):
        for _ in range(args.repetitions):
            for name, more_settings in contenders.items():
                pathlib.Path(folder, "meeting").unlink(missing_ok=True)
                command = [*prefix, *command_for(args, case), folder, ranks, "all"]
                printed = run_together([command], settings | {"NCCL_NET_PLUGIN": str(args.plugin)} | more_settings, folder, args.timeout)
                show_notable_lines(args, printed)
                for what, microseconds in re.findall(r"TIME (.*): ([\d.]+) us", printed):
                    times[what][name].append(float(microseconds))
    print(f"{case}, {ranks} ranks, in us, medians of {args.repetitions} runs")
    for what, by_contender in times.items():
        print(f"  {what:40}", *(f"{name} {statistics.median(each):9.1f}" for name, each in by_contender.items()), sep="  ")


def one_sided_speed(args):
    on, off = {"WEFT_ONE_SIDED": "on"}, {"WEFT_ONE_SIDED": "off"}
    for ranks in args.ranks or (2,):
        time_case(args, ranks, "exchanges", {"on": on})
        for case in ("collectives", "collectives-in-windows"):
            time_case(args, ranks, case, {"off": off, "on": on})
