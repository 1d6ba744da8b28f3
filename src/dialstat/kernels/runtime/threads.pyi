from collections.abc import Callable
from typing import final

from typing_extensions import disjoint_base

from dialstat.kernels.runtime.buffers import Buffers

__pyx_capi__: dict[str, object]
usable_cores: Callable[[], int]

@final
class ChunkQueue: ...

@disjoint_base
class Worker(Buffers): ...

def thread_count(n_threads: int | None = None) -> int: ...
