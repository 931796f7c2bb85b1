"""Shares a fit between processes by column: propagation needs no exchange, only scores do."""

import atexit
import os
import socket
import zlib
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch import Tensor

from pyg_jp.ops.checks import check_choice

#: A process that dies closes its connections, which ends the others at once. This is for one
#: that hangs, and must outlast the differences in the time that processes take to read the data.
TIMEOUT = timedelta(minutes=5)
#: For the waits in which one process works alone, as when it writes a large checkpoint.
PATIENCE = timedelta(days=1)

_patient_groups: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def checked_device(device: str | torch.device | None) -> torch.device:
    try:
        device = torch.device(device or "cpu")
    except RuntimeError:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}") from None
    check_choice("device", device.type, ("cpu", "cuda"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"torch finds no GPU {str(device)!r}; use device='cpu'")
    return device


@dataclass(frozen=True)
class Shards:
    """This process's place among those that fit together. The default is to fit alone."""

    rank: int = 0
    count: int = 1
    device: torch.device = torch.device("cpu")
    #: How many of the processes run on this machine.
    local: int = 1

    @staticmethod
    def join(device: torch.device, distributed: bool) -> "Shards":
        """Joins the process group of ``torchrun``, if there is one."""
        launched = "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
        if not (distributed and dist.is_available() and (launched or dist.is_initialized())):
            return Shards(device=device)
        if device.type == "cuda":
            if device.index is None:  # A scheduler may show each process only its own card.
                place = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
                device = torch.device("cuda", place % torch.cuda.device_count())
            torch.cuda.set_device(device)
        if not dist.is_initialized():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        if f"{device.type}:" not in (backends := dist.get_backend_config()):
            raise ValueError(
                f"the process group ({backends}) cannot carry tensors on {device.type}; start it "
                "with the backend 'cpu:gloo,cuda:nccl', choose its device, or pass "
                "distributed=False to fit one model in each process"
            )
        if device.type == "cuda":
            cards = _from_all(str(torch.cuda.get_device_properties(device).uuid))
            if len(set(cards)) < len(cards):
                raise ValueError(
                    f"several processes would share one GPU, here {device}; pass device='cuda' "
                    "without a number, and start at most one process for each GPU"
                )
        rank, hosts = dist.get_rank(), _from_all(socket.gethostname())
        return Shards(rank, len(hosts), device, hosts.count(hosts[rank]))

    def wait(self) -> None:
        """Waits for a process that works alone, which may take longer than ``TIMEOUT``."""
        if self.count > 1:
            _from_all("")

    def columns(self, width: int, rank: int | None = None) -> range:
        if width < self.count:
            raise ValueError(
                f"{self.count} processes cannot share embedding_dim={width}; start fewer of them"
            )
        rank = self.rank if rank is None else rank
        return range(width * rank // self.count, width * (rank + 1) // self.count)

    def all_reduce(self, part: Tensor) -> Tensor:
        """The sum of a tensor over all processes."""
        if self.count > 1:
            part = part.contiguous()  # gloo would change the wrong elements of a strided view.
            dist.all_reduce(part)
        return part

    def any(self, flag: bool) -> bool:
        if self.count == 1:
            return flag
        return bool(self.all_reduce(torch.tensor(float(flag), device=self.device)))

    def check_same(self, *things: Tensor | str | None) -> None:
        """Refuses to go on unless all processes were given the same things."""
        if self.count == 1:
            return
        checksum = 0
        for thing in things:
            data = thing.contiguous().numpy().data if isinstance(thing, Tensor) else None
            checksum = zlib.crc32(str(thing).encode() if data is None else data, checksum)
        total = int(self.all_reduce(torch.tensor(checksum, device=self.device)))
        if self.any(total != checksum * self.count):
            raise ValueError(
                "the processes were given different links, settings or seeds; give all the same, "
                "or pass distributed=False to fit one model in each"
            )

    def own(self, whole: dict[str, Tensor]) -> dict[str, Tensor]:
        """This process's columns of each matrix. Vectors, such as the bias, go to the first."""
        mine = {}
        for name, value in whole.items():
            if value.dim() == 2:
                columns = self.columns(value.size(1))
                value = value[:, columns.start : columns.stop]
            if value.dim() == 2 or self.rank == 0:
                mine[name] = value.to(self.device).contiguous()
        return mine

    def gather(self, mine: dict[str, Tensor], width: int) -> dict[str, Tensor]:
        """The inverse of ``own``, on the CPU. Only the first process has the vectors."""
        if self.count == 1:
            return mine
        whole = {name: value.cpu() for name, value in mine.items() if value.dim() == 1}
        for name in sorted(mine.keys() - whole.keys()):
            parts = []
            for rank in range(self.count):  # In turn, because shards differ in width.
                part = mine[name]
                if rank != self.rank:
                    part = part.new_empty(len(part), len(self.columns(width, rank)))
                dist.broadcast(part, rank)
                parts.append(part.cpu())
            whole[name] = torch.cat(parts, dim=1)
        return whole


def _from_all(text: str) -> list[int]:
    """A checksum of each process's text, however late it comes."""
    world = dist.group.WORLD
    if world not in _patient_groups:
        _patient_groups[world] = dist.new_group(backend="gloo", timeout=PATIENCE)
    checksums = torch.zeros(dist.get_world_size(), dtype=torch.long, device="cpu")
    checksums[dist.get_rank()] = zlib.crc32(text.encode())
    dist.all_reduce(checksums, group=_patient_groups[world])
    return checksums.tolist()
