"""Run every benchmark, or the named ones, each in a process of its own: `python -m benchmarks [NAME ...]`."""

import subprocess
import sys

NAMES = [
    "counts",
    "counts_budget",
    "crosstabs",
    "serving",
    "training",
    "training_steps",
    "cluster",
    "loading",
    "trees",
    "command_line",
    "page",
    "tenfold",
    "grid",
]

failed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
