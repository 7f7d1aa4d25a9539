"""The plots and tables of docs/adtree.md, from the rows that adtree_paper.py measures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

from benchmarks.adtree_paper import SENTENCES_A_BATCH

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
COLOURS = ["#555555", "#0072b2", "#e69f00", "#009e73", "#cc79a7"]
MEASURES = {"last_nodes": "Nodes", "last_seconds": "CPU seconds", "peak": "Peak MiB"}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "adtree",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
}


def _frame(rows):
    frame = pl.DataFrame([row | {"setting": str(row["setting"]), "peak": row.get("peak", 0) / 2**20} for row in rows])
    return frame.with_columns(last_nodes=pl.col("nodes").list.last(), last_seconds=pl.col("seconds").list.last())


def _groups(frame, sweep, by):
    return [(name, group) for (name,), group in frame.filter(sweep=sweep).group_by(by, maintain_order=True)]


def summary(rows):
    """The geometric mean of each measure over the feature sets, without and with neighbouring words."""
    frame = _frame(rows).filter(pl.col("sweep").is_in(["variant", "leaf_list", "when it pays"]))
    neighbours = (pl.col("set").str.ends_with("+") & (pl.col("sweep") == "variant")).alias("neighbours")
    means = frame.group_by("sweep", neighbours, "setting", maintain_order=True).agg(pl.col(MEASURES).log().mean().exp())
    with pl.Config(tbl_rows=-1, tbl_formatting="MARKDOWN", float_precision=3):
        return str(means)


def draw(rows):
    frame = _frame(rows)
    with plt.rc_context(STYLE):
        for plot in variants, threshold, ratios, sentences:
            plot(frame).savefig(IMAGES / f"adtree-{plot.__name__}.svg", metadata={"Date": None})


def variants(frame):
    figure, panels = plt.subplots(1, 3, figsize=(10, 5.5), sharey=True)
    for panel, (measure, label) in zip(panels, MEASURES.items(), strict=True):
        for marker, (name, group) in zip("sDv^o", _groups(frame, "variant", "setting"), strict=True):
            panel.plot(group[measure], group["set"], marker, label=name, markersize=6, alpha=0.85)
        panel.set(xscale="linear" if measure == "peak" else "log", xlabel=label)
        panel.grid(alpha=0.25)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def threshold(frame):
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.6))
    baselines = frame.filter(sweep="variant", setting="Baseline")
    for panel, measure in zip(panels, ("last_nodes", "last_seconds"), strict=True):
        lines = {}
        for name, group in _groups(frame, "arity_threshold", "set"):
            share = 100 * group[measure] / baselines.filter(set=name)[measure].item()
            kind = name.endswith("+")
            (lines[kind],) = panel.plot(group["setting"].cast(int), share, ".-", color=COLOURS[1 + kind], linewidth=1)
        panel.set(
            xscale="log", xlabel="Arity threshold", ylabel=f"{MEASURES[measure]}, % of the baseline", ylim=(0, None)
        )
    labels = ["Feature sets without neighbours", "With neighbours"]
    figure.legend([lines[False], lines[True]], labels, loc="outside upper center", ncols=2)
    return figure


def ratios(frame):
    figure, panels = plt.subplots(2, 2, figsize=(10, 4.8), sharex=True, sharey="row")
    for column, (sweep, label) in enumerate({"mcv_ratio": "RatioMCV", "clump_ratio": "Clump deletion"}.items()):
        for panel, measure in zip(panels[:, column], ("last_nodes", "last_seconds"), strict=True):
            for name, group in _groups(frame, sweep, "set"):
                panel.plot(
                    100 * group["setting"].cast(float), 100 * group[measure] / group[measure][0], ".-", label=name
                )
            panel.set(ylabel=f"{MEASURES[measure]}, % of that at 50%")
        panel.set(xlabel=f"{label} threshold, %")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def sentences(frame):
    figure, panels = plt.subplots(2, 2, figsize=(10, 5.6), sharex=True)
    longest = max(frame["set"], key=len)
    for row, feature_set in zip(panels, (longest.rstrip("+"), longest), strict=True):
        for name, group in _groups(frame.filter(set=feature_set), "variant", "setting"):
            tagged = SENTENCES_A_BATCH * np.arange(1, len(group["nodes"][0]) + 1)
            row[0].plot(tagged, group["nodes"][0] / 1000, ".-", label=name)
            row[1].semilogy(tagged, group["seconds"][0], ".-")
        row[0].set(title=feature_set, ylabel="Thousands of nodes", ylim=(0, None))
        row[1].set(title=feature_set, ylabel="CPU seconds")
    for panel in panels[1]:
        panel.set(xlabel="Sentences tagged")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure
