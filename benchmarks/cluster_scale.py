"""Training on more than fits in a process: the CHAID paper's Figure 4, and each process's peak memory.

python -m benchmarks.cluster_scale figure [GIB]    64 MiB up to 16 GiB, in multiples of 4; draws the plot
python -m benchmarks.cluster_scale memory [GIB]    one upload of 8 GiB of coded data, and trainings on it; Linux only

The data goes under TMPDIR, which needs room for twice the size, and is deleted afterwards.
"""

import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.cluster_jobs import IMAGES, MEGABYTE_ROWS, add_reference, timed_training, train
from benchmarks.harness import duration
from tests.support.cluster import Cluster, comparable
from tests.support.processes import Service


def size_name(megabytes):
    return f"{megabytes} MiB" if megabytes < 1024 else f"{megabytes // 1024} GiB"


def figure(folder, gigabytes=16):
    sizes = [size for size in (64 * 4**step for step in range(8)) if size <= gigabytes * 1024]
    seconds, classes = {"One worker": [], "Two workers": []}, 0
    print("| Coded data | Rows | Nodes | One worker | Two workers | Ratio |\n|--:|--:|--:|--:|--:|--:|")
    with Cluster(folder / "store", workers=1) as cluster:
        for before, size in zip([0, *sizes], sizes, strict=False):
            classes += add_reference(cluster.http, (size - before) * MEGABYTE_ROWS, folder)
            repeats = 5 if size <= 1024 else 3
            alone, tree = timed_training(cluster.http, repeats=repeats)
            with cluster.worker():
                cluster.wait_for_workers(2)
                together, same = timed_training(cluster.http, repeats=repeats)
            cluster.wait_for_workers(1)
            assert tree == same
            assert tree["nodes"][0]["counts"] == classes.tolist()
            seconds["One worker"].append(alone)
            seconds["Two workers"].append(together)
            cells = size_name(size), f"{classes.sum():,}", len(tree["nodes"]), duration(alone), duration(together)
            print(f"| {' | '.join(map(str, cells))} | {alone / together:.2f}x |", flush=True)
    plot(sizes, seconds)


def plot(sizes, seconds):
    picture = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = picture.subplots()
    for label, times in seconds.items():
        axes.loglog(sizes, times, marker="o", label=label)
    linear = [seconds["Two workers"][-1] * size / sizes[-1] for size in sizes]
    axes.loglog(sizes, linear, linestyle=":", color="grey", label="In proportion to the size")
    axes.set_xticks(sizes, map(size_name, sizes))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Coded data (synthetic, 200 predictors)", ylabel="Seconds from request to tree")
    axes.set_title("Three levels over Redis, on one-thread workers")
    axes.grid(alpha=0.3)
    axes.legend()
    picture.savefig(IMAGES / "cluster-scale.png", dpi=130)


def anonymous_mebibytes(process):
    """A process's own memory: not the shard files that it maps, which the system takes back when it needs to."""
    lines = Path(f"/proc/{process.popen.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


@contextmanager
def watched(work, processes):
    """Print the time that the block takes, and each process's peak, sampled every 10 ms."""
    peaks, done = dict.fromkeys(processes, 0), threading.Event()

    def sample():
        while not done.wait(0.01):
            for name, process in processes.items():
                peaks[name] = max(peaks[name], anonymous_mebibytes(process))

    sampler, start = threading.Thread(target=sample), time.perf_counter()
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
    each = ", ".join(f"{name} {peak:,.0f}" for name, peak in peaks.items())
    print(f"| {work} | {duration(time.perf_counter() - start)} | {each} |", flush=True)


def memory(folder, gigabytes=8):
    print("| Work | Time | Peak anonymous memory, MiB |\n|---|--:|---|")
    jobs = {"three levels": {}, "five levels": {"max_depth": 5}}
    trees = {}
    with Cluster(folder / "store", workers=1) as cluster:
        fetcher = cluster.add_worker("--service-url", cluster.service.url)
        cluster.wait_for_workers(2)
        processes = {"service": cluster.service, "worker": cluster.workers[0], "fetching worker": fetcher}
        with watched(f"Draw and upload {gigabytes:g} GiB of coded data", {"service": cluster.service}):
            classes = add_reference(cluster.http, int(gigabytes * 1024 * MEGABYTE_ROWS), folder)
        for name, settings in jobs.items():
            with watched(f"Train {name} over Redis", processes | {"Redis": cluster.server}):
                trees[name] = comparable(train(cluster.http, **settings))
            assert trees[name]["nodes"][0]["counts"] == classes.tolist()
    with Service(folder / "store") as service, service.http() as http:
        for name, settings in jobs.items():
            with watched(f"Train {name} without Redis", {"service": service}):
                assert comparable(train(http, **settings)) == trees[name]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"figure": figure, "memory": memory}[sys.argv[1]](Path(scratch), *map(float, sys.argv[2:]))
