#!/usr/bin/env python3
"""One rank of a PyTorch job that gives device_id, and all-reduces only on groups that it derives from the world."""

import argparse
import datetime
import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

ELEMENTS = 1 << 20


def make_group(kind, ranks):
    """A group on all nodes, as a data-parallel one is."""
    if kind == "new_group":
        return dist.new_group(list(range(ranks)))
    # With one rank a node this dimension is the whole world, and PyTorch makes a group for it only if given options.
    options = {"data": ("nccl", dist.ProcessGroupNCCL.Options())}
    mesh = init_device_mesh("cuda", (ranks, 1), mesh_dim_names=("data", "model"), backend_override=options)
    return mesh.get_group("data")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("new_group", "DeviceMesh"))
    parser.add_argument("binding", choices=("bound", "unbound"))
    parser.add_argument("folder", help="empty at the start, and the same for all ranks")
    parser.add_argument("ranks", type=int)
    parser.add_argument("rank", type=int)
    args = parser.parse_args()

    device = torch.device("cuda", 0)
    torch.cuda.set_device(device)
    store = dist.FileStore(os.path.join(args.folder, "store"), args.ranks)
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("nccl", store=store, rank=args.rank, world_size=args.ranks, timeout=timeout, device_id=device)
    if args.binding == "unbound":
        dist.group.WORLD.bound_device_id = None

    group = make_group(args.kind, args.ranks)
    if group is dist.group.WORLD:
        sys.exit("FAILED: PyTorch made no group of its own")
    pattern = torch.arange(ELEMENTS, device=device, dtype=torch.float32) % 1000
    values = pattern + args.rank
    dist.all_reduce(values, group=group)
    if not torch.equal(values, pattern * args.ranks + args.ranks * (args.ranks - 1) // 2):
        sys.exit("FAILED: a wrong sum")
    print(f"rank {args.rank}: all-reduced {values.numel() * values.element_size()} bytes", flush=True)
    store.set(f"summed{args.rank}", "")
    store.wait([f"summed{rank}" for rank in range(args.ranks)])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
