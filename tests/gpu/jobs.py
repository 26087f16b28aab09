"""Starts the processes of a job, for the script `run`."""

import contextlib
import os
import pathlib
import re
import select
import subprocess
import time

TIMED_OUT = (124, 137)  # timeout's exit statuses


class Failure(Exception):
    pass


def environment(settings):
    return {"NCCL_DEBUG": "WARN", **os.environ, "NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "weft", **settings}


def run_together(commands, settings, folder, limit):
    """Returns what the commands printed. When one fails, the others are ended."""
    logs = [pathlib.Path(folder, f"{index}.log") for index in range(len(commands))]
    processes = []
    try:
        for command, log in zip(commands, logs):
            with log.open("w") as output:
                bounded = ["timeout", "--kill-after=3", str(limit), *map(str, command)]
                processes.append(
                    subprocess.Popen(
                        bounded, env=environment(settings), stdin=subprocess.DEVNULL, stdout=output, stderr=output
                    )
                )
        while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
            time.sleep(0.05)
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()
    printed = "".join(log.read_text(errors="replace") for log in logs)
    if any(statuses):
        cause = f"no end within {limit} s" if set(statuses) & set(TIMED_OUT) else f"exit statuses {statuses}"
        raise Failure(f"{cause}\n{printed}")
    return printed


def show_notable_lines(args, printed):
    for line in printed.splitlines():
        if args.verbose or "WARN" in line or "closed after" in line:
            print("   ", line)


@contextlib.contextmanager
def namespaces(count):
    """Yields the ids of processes that each hold a new network namespace."""
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with contextlib.ExitStack() as stack:
        holders = [stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)) for _ in range(count)]
        for holder in holders:
            holder.stdout.readline()
        yield [str(holder.pid) for holder in holders]


def on_host(process):
    return ["nsenter", "--net", "--target", process]


@contextlib.contextmanager
def aggregators(args, count, protocol, more_settings=None, hosts=None):
    """Yields their addresses. Their warnings go straight to the terminal.

    `hosts` has a process id and an address for each, if they are to run in other network namespaces.
    """
    settings = environment({"WEFT_PROTOCOL": protocol} | (more_settings or {}))
    processes, addresses = [], []
    try:
        for host, address in hosts or [(str(os.getpid()), "127.0.0.1")] * count:
            command = [*on_host(host), args.tool, "aggregator", "--listen", f"{address}:0"]
            processes.append(subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True))
        for process in processes:
            line = process.stdout.readline() if select.select([process.stdout], [], [], args.timeout)[0] else ""
            if not (found := re.search(r"listening on ([\d.]+:\d+)", line)):
                raise Failure(f"an aggregator did not start; it printed {line!r}")
            addresses.append(found[1])
        yield addresses
    finally:
        for process in processes:
            process.kill()
            process.wait()
