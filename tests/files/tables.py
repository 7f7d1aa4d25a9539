"""Loading from bytes, and tables as plain lists."""

from tallytree_core.table.load import load
from tallytree_core.table.wire import to_wire
from tallytree_schemas.datasets import ReadOptions

LOAD_ARGUMENTS = ("like", "earlier", "keep_extra", "partial", "shard_rows")


def load_bytes(folder, content, **settings):
    path = folder / "table"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    arguments = {name: settings.pop(name) for name in LOAD_ARGUMENTS if name in settings}
    return load(path, ReadOptions(**settings), **arguments)


def cells(loaded):
    table = getattr(loaded, "table", loaded)
    for part in table.parts:
        for column in part.shard.columns.values():
            assert [int((column.codes == code).sum()) for code in range(len(column.written))] == list(column.counts)
    return {name: to_wire(each.dictionary.values.gather(each.read_codes())) for name, each in table.columns.items()}


def types(loaded):
    return {spec.name: spec.type for spec in loaded.table.specs}


def notes(loaded):
    return " ".join(loaded.notes)
