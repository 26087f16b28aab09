#!/usr/bin/env python3
"""One rank that trains a small transformer on the bytes of Python's standard library, for real tensors on the wire.

Fails unless the loss falls. With ddp the weights are fp32 and the arithmetic is under autocast; ddp-bf16 and fsdp send bf16.
"""

import argparse
import datetime
import os
import pathlib
import sys
import sysconfig

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

WIDTH, LAYERS, CONTEXT, BATCH, STEPS = 256, 4, 128, 32, 60


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.bytes, self.places = nn.Embedding(256, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True) for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, text):
        state = self.bytes(text) + self.places(torch.arange(CONTEXT, device=text.device))
        mask = torch.ones(CONTEXT, CONTEXT, dtype=torch.bool, device=text.device).triu(1)
        for layer in self.layers:
            state = layer(state, mask, is_causal=True)
        return self.head(state)


def distribute(model, way):
    if way != "fsdp":
        return nn.parallel.DistributedDataParallel(model.bfloat16() if way == "ddp-bf16" else model, device_ids=[0])
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16)
    for part in (*model.layers, model):
        fully_shard(part, mp_policy=policy)
    return model


def train(model, autocasts):
    sources = sorted(pathlib.Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = torch.frombuffer(bytearray(b"".join(map(pathlib.Path.read_bytes, sources))), dtype=torch.uint8)
    windows = text.unfold(0, CONTEXT + 1, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for _ in range(STEPS):
        batch = windows[torch.randint(len(windows), (BATCH,))].cuda().long()
        with torch.autocast("cuda", torch.bfloat16, enabled=autocasts):
            scores = model(batch[:, :-1])
        loss = nn.functional.cross_entropy(scores.float().flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=("ddp", "ddp-bf16", "fsdp"))
    parser.add_argument("folder", help="empty at the start, and the same for all ranks")
    parser.add_argument("ranks", type=int)
    parser.add_argument("rank", type=int)
    args = parser.parse_args()

    os.environ["LOCAL_RANK"] = "0"
    torch.cuda.set_device(0)
    store = dist.FileStore(os.path.join(args.folder, "store"), args.ranks)
    dist.init_process_group("nccl", store=store, rank=args.rank, world_size=args.ranks, timeout=datetime.timedelta(seconds=60))
    torch.manual_seed(0)
    model = distribute(Transformer().cuda(), args.way)
    torch.manual_seed(1 + args.rank)
    losses = list(train(model, args.way == "ddp"))
    dist.destroy_process_group()
    if not losses[-1] < 0.7 * losses[0]:
        sys.exit(f"FAILED: the loss went from {losses[0]} to {losses[-1]}")


if __name__ == "__main__":
    main()
