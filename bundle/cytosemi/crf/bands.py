"""How the Numba backend shares work among threads.

The compiled loops release the GIL and run on plain Python threads. Numba's own pool is never started, so there is no
second OpenMP runtime beside torch's; and the threads end with the call, so the process stays safe to fork.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numba

_BAND_PIXELS = 1 << 16  # small enough to stay in cache from one step to the next, large enough to hide Python's cost
_MOST_THREADS = 8

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


class Bands:
    """An image's rows in bands, and the threads that work on them.

    The cut depends on the image's size alone. Every sum is thus taken in one order, however many threads there are.
    """

    def __init__(self, height: int, width: int) -> None:
        step = max(_BAND_PIXELS // width, 1)
        self.rows = [slice(start, min(start + step, height)) for start in range(0, height, step)]
        self._threads = min(numba.config.NUMBA_NUM_THREADS, _MOST_THREADS, len(self.rows))  # type: ignore[attr-defined]
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="crf")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map[Result](self, work: Callable[[int], Result], indices: Iterable[int] | None = None) -> list[Result]:
        """Call `work` on each index, by default that of each band, and wait for all the results."""
        mapper = self._pool.map if self._threads > 1 else map
        return list(mapper(work, range(len(self.rows)) if indices is None else indices))
