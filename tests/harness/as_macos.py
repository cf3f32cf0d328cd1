"""Importing this takes from Python what it lacks on macOS, whose own Python is 3.9."""

import os
import time

for name in ("sched_getaffinity", "sched_setaffinity"):
    vars(os).pop(name, None)
for name in ("thread_time", "thread_time_ns"):
    vars(time).pop(name, None)
if hasattr(os, "process_cpu_count"):  # On Linux it goes by the affinity.
    os.process_cpu_count = os.cpu_count
