"""Suits glibc's allocator to a consumer process.

Left to adapt, it hands each batch's memory back to the kernel only to fault it in again, and moves the growing tables
onto the heap, where every growth leaves a hole. Batches leave holes too, which it keeps until told to give them back.
"""

import ctypes
import platform
import threading
import time

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIM_EVERY_S = 5


def tune_allocator() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 32 << 20)
        threading.Thread(target=_keep_trimming, args=[libc], name="armwise-trim", daemon=True).start()


def _keep_trimming(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(_TRIM_EVERY_S)
        libc.malloc_trim(0)
