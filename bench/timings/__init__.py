"""The timings of docs/benchmarks.md, which bench/speed.py runs."""
