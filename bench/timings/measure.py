"""How time and memory are measured."""

import ctypes
import gc
import re
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from scipy import stats
from tables import show


def best_time(call, budget=1.0):
    """The result, and the shortest of several warm runs, in seconds."""
    result, times = call(), []
    while (
        not times
        or (sum(times) < budget and len(times) < 500)
        or (len(times) < 3 and sum(times) < 5 * budget)
    ):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return result, min(times)


def timed(call):
    time.sleep(0.2)  # the last library's idle threads spin for a while
    return best_time(call, budget=0.3)


def line(workload, call, ours, peers):
    fastest = min(peers, key=peers.get)
    return {
        "Workload": workload,
        "Call": call,
        "dialstat, ms": 1e3 * ours,
        "Fastest peer": fastest,
        "Peer, ms": 1e3 * peers[fastest],
        "Ratio": peers[fastest] / ours,
    }


def show_ratios(title, lines):
    lines = list(lines)
    ratios = [line["Ratio"] for line in lines]
    show(title, lines)
    print(f"\nGeometric mean {stats.gmean(ratios):.1f}, least {min(ratios):.1f}.", flush=True)


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def scratch(name):
    """A path that is removed when the run ends."""
    return Path(_folder().name) / name


class Command:
    """The command line as a whole process, imports included. A call returns its final status."""

    def __init__(self, *arguments):
        self.code = (
            f"from dialstat.cli import main; assert main({[*map(str, arguments)]}) == 0; "
            "print(open('/proc/self/status').read())"
        )

    def __call__(self):
        done = subprocess.run([sys.executable, "-c", self.code], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


def memory_bytes(field, status=None):
    """VmRSS or VmHWM, from what a `Command` returned, or else of this process."""
    status = status or Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[-1])


def forget_peak():
    """Give back what the allocator keeps, and start the process's peak memory afresh."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def seconds_and_bytes(call):
    """The best of a few runs, and the most memory that the first added. A command's is its all."""
    forget_peak()
    before, times = memory_bytes("VmRSS"), []
    while len(times) < 2 or sum(times) < 0.2:
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
        if len(times) == 1 and isinstance(call, Command):
            added = memory_bytes("VmHWM", result)
        elif len(times) == 1:
            added = memory_bytes("VmHWM") - before
    return min(times), added
