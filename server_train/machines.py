"""Where training runs: one process, several under torchrun, and CUDA if asked for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from protocol.errors import UsageError


@contextmanager
def machines(device: str) -> Iterator[tuple[str, bool]]:
    """This process's device, and whether it is the one that reports and writes."""
    if device not in ("cpu", "cuda"):
        raise UsageError(f'"{device}" is not a device. Choose cpu or cuda.')
    if device == "cuda":
        if not torch.cuda.is_available():
            raise UsageError("This torch finds no CUDA device. Install a CUDA build of torch, or leave out --device.")
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield device, True
        return
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield device, dist.get_rank() == 0
    finally:
        dist.destroy_process_group()
