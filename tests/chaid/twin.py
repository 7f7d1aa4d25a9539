"""A naive twin of the whole algorithm, from binning to risk. Its nodes have the shape of the product's JSON."""

import math
from collections import Counter
from fractions import Fraction
from itertools import groupby
from types import SimpleNamespace

from tests.chaid.twin_statistics import Grouper, below, first_largest, mean_of, size

DEFAULTS = {
    "frequency": None,
    "round_frequency": False,
    "influence": None,
    "scores": None,
    "costs": {},
    "cuts": {},
    "method": "chaid",
    "statistic": "pearson",
    "alpha_merge": 0.05,
    "alpha_split": 0.05,
    "resplit": False,
    "max_depth": 3,
    "min_parent": 100,
    "min_child": 50,
    "bins": 10,
    "bonferroni": True,
    "force_first": None,
}


def cut_points(values, frequencies, bins):
    weight = Counter()
    for value, frequency in zip(values, frequencies, strict=True):
        if value is not None:
            weight[value] += Fraction(str(frequency))
    total, so_far, bin_of = sum(weight.values()), 0, {}
    for value in sorted(weight):
        so_far += weight[value]
        bin_of[value] = math.floor((so_far - (weight[value] - 1) / 2) * bins / (total + 1))
    return [max(members) for _, members in groupby(sorted(weight), bin_of.get)][:-1]


class Twin:
    """Grows `nodes` and `risk` from a list of dicts. `types` must name every predictor and the target."""

    def __init__(self, records, target, predictors, types, **settings):
        self.target, self.predictors, self.types = target, predictors, types
        self.settings = SimpleNamespace(**DEFAULTS | settings)
        self.records = [record for record in records if self.usable(record)]
        self.continuous = types[target] == "continuous"
        self.classes = None if self.continuous else sorted({record[target] for record in self.records})
        self.total = size(self.rows(self.records))
        limits = {"target": types[target], "min_child": self.count(self.settings.min_child)}
        limits |= {"classes": len(self.classes or ()), "case_weights": self.settings.influence is not None}
        self.rules = SimpleNamespace(**vars(self.settings) | limits)
        self.categories = {name: self.categories_of(name) for name in predictors}
        self.nodes, self.losses = [], []
        queue = [(self.records, {"parent": None, "depth": 0, "condition": None, "default_child": None})]
        for members, node in queue:
            queue += self.grow(members, node)
        estimate = math.fsum(f * loss for f, loss in self.losses) / self.total
        spread = math.fsum(f * (loss - estimate) ** 2 for f, loss in self.losses) / self.total
        self.risk = {"estimate": estimate, "std_error": math.sqrt(spread / self.total)}

    def frequency(self, record):
        f = record[self.settings.frequency] or 0 if self.settings.frequency else 1
        return math.floor(f + 0.5) if self.settings.round_frequency else f

    def usable(self, record):
        known = any(record[name] is not None for name in self.predictors)
        return known and record[self.target] is not None and self.frequency(record) > 0

    def rows(self, records):
        code = float if self.continuous else self.classes.index
        return [(code(r[self.target]), self.frequency(r), r.get(self.settings.influence, 1)) for r in records]

    def count(self, limit):
        return float(limit[:-1]) / 100 * self.total if isinstance(limit, str) else limit

    def categories_of(self, name):
        """A nominal predictor's values, or the upper ends of an ordered one's categories; then None for missing."""
        values = [record[name] for record in self.records]
        if self.types[name] != "continuous":
            return [*sorted(set(values) - {None}), None]
        cuts = self.settings.cuts.get(name) or cut_points(values, map(self.frequency, self.records), self.settings.bins)
        return [*cuts, math.inf, None]

    def category(self, name, value):
        if value is None or self.types[name] != "continuous":
            return self.categories[name].index(value)
        return next(at for at, upper in enumerate(self.categories[name]) if value <= upper)

    def grow(self, records, node):
        """Describe a node, split it if it should be, and return its children still to be grown."""
        rows = self.rows(records)
        node |= {"id": len(self.nodes), "n": size(rows)} | dict.fromkeys(
            ["split_predictor", "statistic", "df", "adj_p"]
        )
        self.nodes.append(node)
        loss = self.describe_mean(rows, node) if self.continuous else self.describe_classes(rows, node)
        name, grouper = self.best_split(records, node)
        if name is None:
            self.losses += [(f, loss(y)) for y, f, _ in rows]
            return []
        result = grouper.result
        node |= {"split_predictor": name, "statistic": result.statistic, "df": result.df}
        node |= {"df2": result.df2 if self.continuous else None, "adj_p": math.exp(grouper.log_adj_p)}
        largest = first_largest(grouper.groups, lambda group: size(grouper.rows(group)))
        below_node = {"parent": node["id"], "depth": node["depth"] + 1}
        return [
            (
                [record for record in records if self.category(name, record[name]) in group],
                below_node | {"condition": self.condition(name, grouper, group), "default_child": group == largest},
            )
            for group in grouper.groups
        ]

    def describe_mean(self, rows, node):
        mean = node["mean"] = node["predicted"] = mean_of([(y, f, 1) for y, f, _ in rows])
        if below(1, node["n"]):
            node["std_dev"] = math.sqrt(math.fsum(f * (y - mean) ** 2 for y, f, _ in rows) / (node["n"] - 1))
        return lambda y: (y - mean) ** 2

    def describe_classes(self, rows, node):
        def cost(actual, predicted):
            given = self.settings.costs.get(str(self.classes[actual]), {})
            return given.get(str(self.classes[predicted]), int(actual != predicted))

        classes = range(len(self.classes))
        counts = node["counts"] = [size([row for row in rows if row[0] == j]) for j in classes]
        best = first_largest(classes, lambda k: -math.fsum(cost(j, k) * counts[j] for j in classes))
        node["predicted"] = self.classes[best]
        return lambda y: cost(y, best)

    def best_split(self, records, node):
        settings = self.settings
        constant = len({record[self.target] for record in records}) == 1
        if constant or node["depth"] == settings.max_depth or below(node["n"], self.count(settings.min_parent)):
            return None, None
        forced = settings.force_first if node["depth"] == 0 else None
        groupers = {name: self.group(name, records) for name in ([forced] if forced else self.predictors)}
        candidates = [name for name, grouper in groupers.items() if len(grouper.groups) > 1]
        if not candidates:
            return None, None
        name = first_largest(candidates, lambda name: -groupers[name].log_adj_p)
        significant = not below(math.log(settings.alpha_split), groupers[name].log_adj_p)
        return (name, groupers[name]) if forced or significant else (None, None)

    def group(self, name, records):
        categories = [[] for _ in self.categories[name]]
        for record, row in zip(records, self.rows(records), strict=True):
            categories[self.category(name, record[name])].append(row)
        return Grouper(categories, self.types[name] != "nominal", self.rules)

    def condition(self, name, grouper, group):
        def known(each):
            return [self.categories[name][at] for at in each if (at,) != grouper.missing]

        condition = {"predictor": name, "missing": grouper.missing[0] in group}
        if self.types[name] == "nominal" or not known(group):
            return condition | {"values": known(group)}
        ends = [None, *[known(each)[-1] for each in grouper.groups if known(each)][:-1], None]
        at = grouper.groups.index(group)
        return condition | {"gt": ends[at], "le": ends[at + 1]}
