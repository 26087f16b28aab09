#!/usr/bin/env python3
"""One rank of PyTorch DDP on the first GPU, fed by a DataLoader that forks while NCCL is connected.

Fails unless the loss falls and all ranks end with the same weights, bit for bit. Then it starts over, as a job
that recovers in place does: once after destroying its process group, and once after aborting it.
"""

import argparse
import datetime
import hashlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

FEATURES = 32
HIDDEN = 1024  # makes gradients of several megabytes
BATCH = 64
STEPS_PER_EPOCH = 12
EPOCHS = 4


def make_dataset(ranks):
    """A linear function to learn, the same on every rank."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(BATCH * STEPS_PER_EPOCH * ranks, FEATURES, generator=generator)
    weights = torch.randn(FEATURES, 1, generator=generator) / FEATURES**0.5
    return TensorDataset(inputs, inputs @ weights)


def make_model(rank):
    torch.manual_seed(1 + rank)  # so that only DDP's broadcast can make the ranks start alike
    layers = [nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1)]
    return nn.parallel.DistributedDataParallel(nn.Sequential(*layers).cuda(), device_ids=[0])


def train(model, dataset):
    """Returns each epoch's mean loss. Every epoch forks new workers."""
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, BATCH, sampler=sampler, num_workers=2, multiprocessing_context="fork")
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-4)
    losses = []
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        total = 0.0
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs.cuda()), targets.cuda())
            loss.backward()
            optimizer.step()
            total += loss.item()
        losses.append(total / len(loader))
    return losses


def digest(model):
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    return hashlib.sha256(bytes(weights.view(torch.uint8).tolist())).hexdigest()


def join(args, name):
    store = dist.FileStore(os.path.join(args.folder, name), args.ranks)
    dist.init_process_group(
        "nccl", store=store, rank=args.rank, world_size=args.ranks, timeout=datetime.timedelta(seconds=60)
    )
    return store


def start_over(args):
    for name, end in (("after-destroy", dist.distributed_c10d._abort_process_group), ("after-abort", dist.destroy_process_group)):
        store = join(args, name)
        values = torch.full((100_000,), args.rank + 1, device="cuda")
        dist.all_reduce(values)
        if not bool((values == args.ranks * (args.ranks + 1) // 2).all()):
            sys.exit(f"FAILED: a wrong sum {name}")
        store.set(f"summed{args.rank}", "")
        store.wait([f"summed{rank}" for rank in range(args.ranks)])
        end()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="empty at the start, and the same for all ranks")
    parser.add_argument("ranks", type=int)
    parser.add_argument("rank", type=int)
    args = parser.parse_args()
    if not os.environ.get("NCCL_NET"):
        parser.error("set NCCL_NET, or NCCL silently replaces a plugin that fails to load")

    torch.cuda.set_device(0)
    store = join(args, "training")
    model = make_model(args.rank)
    losses = train(model, make_dataset(args.ranks))

    # Compared through the store, which does not depend on the network under test.
    store.set(f"weights{args.rank}", digest(model))
    digests = {bytes(store.get(f"weights{rank}")) for rank in range(args.ranks)}
    dist.destroy_process_group()

    print(f"rank {args.rank}: loss by epoch", *(f"{loss:.4f}" for loss in losses))
    if not losses[-1] < losses[0] / 2:
        sys.exit("FAILED: the loss did not fall to half")
    if len(digests) != 1:
        sys.exit("FAILED: the ranks' weights differ")
    start_over(args)


if __name__ == "__main__":
    main()
