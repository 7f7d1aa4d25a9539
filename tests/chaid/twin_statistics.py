"""The naive twin's tests and merging: plain Python and scipy, from the rows each time, sharing no code with the core.

A row is (y, f, w): the target (a class's number, unless continuous), its frequency and its case weight.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, pairwise

from scipy import special

TIE = 1e-9


def below(a, b):
    return a < b and not math.isclose(a, b, rel_tol=TIE)


def first_largest(options, value):
    values = [value(option) for option in options]
    top = max(values)
    return next(option for option, each in zip(options, values, strict=True) if not below(each, top))


def size(rows):
    return math.fsum(f for _, f, _ in rows)


def log_of(upper, lower):
    return math.log1p(-lower) if lower < 0.5 else math.log(upper) if upper else -math.inf


@dataclass(frozen=True)
class Result:
    statistic: float = 0.0
    df: float = 0
    df2: float = 0
    log_p: float = 0.0


def mean_of(rows):
    if len({y for y, _, _ in rows}) == 1:
        return rows[0][0]
    return math.fsum(y * f * w for y, f, w in rows) / math.fsum(f * w for _, f, w in rows)


def anova(groups):
    everyone = [row for rows in groups for row in rows]
    grand, means = mean_of(everyone), [mean_of(rows) for rows in groups]
    between = math.fsum(
        f * w * (mean - grand) ** 2 for rows, mean in zip(groups, means, strict=True) for _, f, w in rows
    )
    within = math.fsum(f * w * (y - mean) ** 2 for rows, mean in zip(groups, means, strict=True) for y, f, w in rows)
    df, df2 = len(groups) - 1, size(everyone) - len(groups) if below(len(groups), size(everyone)) else 0
    if between <= 1e-20 * within or (within and not df2):
        return Result(0.0, df, df2)
    if not within:
        return Result(math.inf, df, df2, -math.inf)
    ratio = between / df / (within / df2)
    return Result(ratio, df, df2, log_of(special.fdtrc(df, df2, ratio), special.fdtr(df, df2, ratio)))


def columns(table):
    return [sum(column) for column in zip(*table, strict=True)]


def mean_score(row, scores):
    return sum(count * score for count, score in zip(row, scores, strict=True)) / sum(row)


def spss_step(z, row, seen):
    places = range(len(z))
    g = 1 + sum(z[j] * (seen[j] - row[j]) for j in places) / sum(z[j] ** 2 * row[j] for j in places)
    return [row[j] * g ** z[j] for j in places] if g > 0 else row


def safe_step(scores, row, seen):
    z = [score - mean_score(row, scores) for score in scores]
    newton = mean_score(seen, z) * sum(seen) / (mean_score(row, [each**2 for each in z]) * sum(row))
    return [cell * math.exp(each * min(max(newton, -2), 2)) for cell, each in zip(row, z, strict=True)]


def iterate(start, counts, step=lambda row, seen: row):
    """Scale to the observed margins until nothing moves; a `step` fits row effects on the way."""
    fit = start
    for _ in range(100):
        before = fit
        fit = [[cell * sum(seen) / sum(row) for cell in row] for row, seen in zip(fit, counts, strict=True)]
        factors = [seen / fitted for seen, fitted in zip(columns(counts), columns(fit), strict=True)]
        fit = [[cell * factor for cell, factor in zip(row, factors, strict=True)] for row in fit]
        fit = list(map(step, fit, counts))
        if all(abs(a - b) < 0.001 for rows in zip(fit, before, strict=True) for a, b in zip(*rows, strict=True)):
            break
    return fit


def g_squared(observed, expected):
    cells = (cell for rows in zip(observed, expected, strict=True) for cell in zip(*rows, strict=True))
    return 2 * sum(o * math.log(o / e) for o, e in cells if o)


def row_effects(start, counts, weights, expected, classes, rules):
    every = rules.scores or range(1, rules.classes + 1)
    scores = [every[j] for j in classes]
    unit = [score / (max(every) - min(every)) for score in scores]
    between = sum(sum(row) * (mean_score(row, unit) - mean_score(columns(counts), unit)) ** 2 for row in counts)
    least, most = 0 if rules.case_weights else 4 * between, g_squared(counts, expected)
    fit = iterate(start, counts, partial(spss_step, [s - mean_score(columns(weights), scores) for s in scores]))
    if not 0.99 * least <= g_squared(fit, expected) <= 1.01 * most:
        fit = iterate(start, counts, partial(safe_step, unit))
    return fit, min(max(g_squared(fit, expected), least), most)


def chi_square(groups, rules):
    classes = sorted({y for rows in groups for y, _, _ in rows})
    counts = [[math.fsum(f for y, f, _ in rows if y == j) for j in classes] for rows in groups]
    weights = [[math.fsum(f * w for y, f, w in rows if y == j) for j in classes] for rows in groups]
    n, weight = sum(columns(counts)), sum(columns(weights))
    df = (len(groups) - 1) * (1 if rules.target == "ordinal" else len(classes) - 1)
    if len(classes) == 1:
        return Result(0.0, df)
    start = [
        [count / summed if count else n / weight for count, summed in zip(*rows, strict=True)]
        for rows in zip(counts, weights, strict=True)
    ]
    expected, observed = iterate(start, counts), counts
    if rules.target == "ordinal":
        observed, statistic = row_effects(start, counts, weights, expected, classes, rules)
    cells = [cell for rows in zip(observed, expected, strict=True) for cell in zip(*rows, strict=True)]
    if rules.target == "nominal":
        pearson = rules.statistic == "pearson"
        statistic = sum((o - e) ** 2 / e for o, e in cells) if pearson else g_squared(counts, expected)
    if statistic < 0 or all(math.isclose(o, e, rel_tol=TIE) for o, e in cells):
        return Result(0.0, df)
    return Result(statistic, df, 0, log_of(special.chdtrc(df, statistic), special.chdtr(df, statistic)))


def stirling(c, r):
    return sum((-1) ** v * math.comb(r, v) * (r - v) ** c for v in range(r)) // math.factorial(r)


def multiplier(c, r, ordinal, missing, exhaustive):
    if exhaustive:
        return c * (c - 1) // 2 if ordinal else c * (c * c - 1) // 2
    if not ordinal:
        return stirling(c, r)
    return math.comb(c - 2, r - 2) + r * math.comb(c - 2, r - 1) if missing else math.comb(c - 1, r - 1)


class Grouper:
    """One predictor in one node. `categories` holds each one's rows, missing last; a group is a tuple of positions."""

    def __init__(self, categories, ordinal, rules):
        self.categories, self.ordinal, self.rules = categories, ordinal, rules
        self.missing = (len(categories) - 1,)
        self.test = cache(self._test)
        self.resplits = 0

        present = [(at,) for at, rows in enumerate(categories) if rows]
        floats = ordinal and self.missing in present and len(present) > 1
        groups = present[:-1] if floats else present
        groups = self.exhaust(groups) if rules.method == "exhaustive" else self.merge_alike(groups)
        self.groups = self.merge_small(self.place_missing(groups) if floats else groups)
        self.result = self.test(*self.groups)
        self.log_adj_p = self.result.log_p
        if rules.bonferroni and len(self.groups) > 1:
            ways = multiplier(len(present), len(self.groups), ordinal, floats, rules.method == "exhaustive")
            self.log_adj_p = min(0.0, self.log_adj_p + math.log(ways))

    def rows(self, group):
        return [row for at in group for row in self.categories[at]]

    def _test(self, *groups):
        if len(groups) < 2:
            return Result()
        rows = [self.rows(group) for group in groups]
        return anova(rows) if self.rules.target == "continuous" else chi_square(rows, self.rules)

    def pairs(self, groups):
        if not self.ordinal:
            return list(combinations(groups, 2))
        floating = {(group, self.missing) for group in groups[:-1]} if self.missing in groups else set()
        return sorted({*pairwise(groups), *floating})

    def most_similar(self, pairs):
        return first_largest(pairs, lambda pair: self.test(*pair).log_p)

    def most_distinct(self, groupings):
        return first_largest(groupings, lambda groups: -self.test(*groups).log_p)

    def alike(self, pair):
        return below(math.log(self.rules.alpha_merge), self.test(*pair).log_p)

    @staticmethod
    def merged(groups, pair):
        return sorted([group for group in groups if group not in pair] + [tuple(sorted(pair[0] + pair[1]))])

    def merge_alike(self, groups):
        visited = [groups]
        while len(groups) > 2 and self.alike(pair := self.most_similar(self.pairs(groups))):
            others, whole = [group for group in groups if group not in pair], tuple(sorted(pair[0] + pair[1]))
            visited.append(groups := self.merged(groups, pair))
            if self.rules.resplit and len(whole) >= 3:
                division = self.most_distinct(self.divisions(whole))
                if not self.alike(division) and sorted(others + division) not in visited:
                    visited.append(groups := sorted(others + division))
                    self.resplits += 1
        return groups

    def divisions(self, whole):
        if self.ordinal:
            return [[whole[:cut], whole[cut:]] for cut in range(1, len(whole))]
        return [
            [tuple(each for at, each in enumerate(whole) if mask >> at & 1 == side) for side in (0, 1)]
            for mask in range(2, 2 ** len(whole), 2)
        ]

    def exhaust(self, groups):
        passed = [groups]
        while len(groups) > 2:
            passed.append(groups := self.merged(groups, self.most_similar(self.pairs(groups))))
        return self.most_distinct(passed)

    def place_missing(self, groups):
        alone = [*groups, self.missing]
        inside = self.merged(alone, self.most_similar([(group, self.missing) for group in groups]))
        return self.most_distinct([alone, inside])

    def merge_small(self, groups):
        while len(groups) > 1:
            small = {group for group in groups if below(size(self.rows(group)), self.rules.min_child)}
            if not small:
                break
            groups = self.merged(groups, self.most_similar([pair for pair in self.pairs(groups) if small & {*pair}]))
        return groups
