"""Which of a source's columns is which of a dataset's."""

from collections.abc import Sequence

from tallytree_core.table.read.header import tidy_heading
from tallytree_core.table.read.source import Source, listed
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import DoesNotFit


def match_columns(source: Source, like: Sequence[ColumnSpec], keep_extra: bool, partial: bool) -> dict[str, str]:
    """The name that each column of `source` will have: that in `like`, whatever its letter case, or else its own."""
    wanted = {spec.name for spec in like}
    matched = {name: name for name in source.names if name in wanted}
    left: dict[str, list[str]] = {}
    for name in source.names:
        if name not in matched:
            left.setdefault(_folded(name), []).append(name)
    absent = []
    for spec in like:
        if spec.name not in matched:
            if len(candidates := left.pop(_folded(spec.name), [])) == 1:
                matched[candidates[0]] = spec.name
            else:
                absent.append(spec.name)
    extra = [
        name for name, heading in zip(source.names, source.headings, strict=True) if heading and name not in matched
    ]
    if absent and not partial:
        instead = f" They have {listed(extra)}." if extra else ""
        raise DoesNotFit(f"The rows lack {listed(absent)}.{instead}", column=absent[0])
    if extra and not keep_extra:
        raise unexpected(extra)
    return {name: matched.get(name, name) for name in source.names}


def unexpected(names: Sequence[str]) -> DoesNotFit:
    return DoesNotFit(f"The rows have {listed(names)}, which the dataset does not.", column=names[0])


def _folded(name: str) -> str:
    return tidy_heading(name).casefold()
