"""Sharing work among the processes that `torchrun` starts. Without it there is one rank, and all of this is trivial."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import count as counting
from typing import TYPE_CHECKING, Any

from cytosemi.errors import InputError

if TYPE_CHECKING:
    from torch import nn


# A rank that has finished waits for the slowest slide. One that dies is noticed at once, by its connection.
_PATIENCE = timedelta(days=2)
_queues = counting()
_store: Any = None


def count() -> int:
    """Cluster schedulers set WORLD_SIZE for jobs that are not shared, so it counts only under torchrun."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def local_rank() -> int:
    """Among the ranks of this machine."""
    return int(os.environ["LOCAL_RANK"]) if count() > 1 else 0


def is_first() -> bool:
    return rank() == 0


def join() -> None:
    """Connect to the other ranks."""
    global _store
    import torch
    from torch import distributed

    if count() > 1 and _store is None:
        store, _, _ = next(distributed.rendezvous("env://"))
        _store = distributed.PrefixStore(f"cytosemi/{os.environ['TORCHELASTIC_RESTART_COUNT']}", store)
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE, world_size=count(), rank=rank(), store=_store)
        atexit.register(distributed.destroy_process_group)


def gather[Item](value: Item) -> list[Item]:
    """Every rank's value, on every rank."""
    from torch import distributed

    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def on_first[Result](work: Callable[[], Result]) -> Result:
    """What `work` returns on the first rank, on every rank. If it refuses the user's input, all do."""
    outcome: Any = None
    try:
        outcome = work() if is_first() else None
    except InputError as error:
        outcome = error
    if isinstance(outcome := gather(outcome)[0], InputError):
        raise outcome
    return outcome


def shared_map[Result](work: Callable[[Any], Sequence[Result]], items: Any) -> list[Result]:
    """Each rank passes its slice of `items` to `work`, for a result an item. Every rank gets them all, in order."""
    own = items[len(items) * rank() // count() : len(items) * (rank() + 1) // count()]
    return [result for part in gather(work(own) if len(own) else []) for result in part]


def take_turns[Item](items: Sequence[Item]) -> Iterator[tuple[int, Item]]:
    """As `enumerate` from 1, but each item goes to one rank alone: the first that is free."""
    key, own = f"queue {next(_queues)}", counting(1)
    while (number := _store.add(key, 1) if count() > 1 else next(own)) <= len(items):
        yield number, items[number - 1]


def replicate(network: "nn.Module") -> "nn.Module":
    """The network, with its gradients averaged over the ranks."""
    from torch.nn.parallel import DistributedDataParallel

    return DistributedDataParallel(network) if count() > 1 else network
