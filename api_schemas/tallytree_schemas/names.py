"""What a dataset, a training, a tree or a site may be called."""

import re

from tallytree_schemas.errors import InvalidRequest

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"


def is_name(name: object) -> bool:
    """Whether a dataset, a training or a tree could be called this."""
    return isinstance(name, str) and re.fullmatch(NAME_PATTERN, name) is not None


def check_name(name: object) -> None:
    if not is_name(name):
        raise InvalidRequest(
            "A dataset's name has up to 128 letters, digits, '_', '.' and '-', and does not start with '.' or '-'.",
            field="name",
        )
