"""Working on a few tiles or batches at once, so that reading, the networks and writing overlap."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import torch

_WORKERS = 2  # each holds a tile's activations, so more cores go to each one's network instead
# glibc keeps freed memory in fragments, which over hundreds of tiles of unlike sizes add up to most of a gigabyte.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order, of which only a few ever wait in memory."""
    firsts = list(islice(others := iter(items), 2))
    if len(firsts) < 2:
        yield from map(work, firsts)
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(_WORKERS, initializer=torch.set_num_threads, initargs=(max(1, threads // _WORKERS),))
    waiting: deque[Future[Result]] = deque()
    try:
        for item in chain(firsts, others):
            if _trim_heap:
                _trim_heap(0)
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * _WORKERS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
