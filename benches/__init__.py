"""Benchmarks, and the data that they use."""

import os

# By default Lance keeps two cores for I/O, which leaves it one thread on a small machine.
os.environ.setdefault("LANCE_CPU_THREADS", str(os.cpu_count()))
