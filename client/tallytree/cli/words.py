"""Reading the words of a command: filters, lists of columns, and NAME=VALUE pairs."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import orjson

from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree import Dataset

_OPERATOR = re.compile(r"!=|<=|>=|[=<>]")
_BOUNDS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def is_filter(word: str, columns: Collection[str]) -> bool:
    return word not in columns and _OPERATOR.search(word) is not None


def read_filter(words: Collection[str], dataset: "Dataset") -> dict[str, Any]:
    """One filter from terms such as `age<18` and from JSON objects."""
    types = dataset.types if words else {}
    where: dict[str, Any] = {}
    for word in words:
        term = _divided(word, types)
        if word.lstrip().startswith("{") and not (term and term[0] in types):
            conditions = read_json(word, "--where")
        elif term:
            column, operator, text = term
            conditions = {column: _condition(dataset, column, types.get(column), operator, text)}
        else:
            raise InvalidRequest(
                f"{word!r} is not a filter. Write COLUMN=VALUE, or use != < <= > >=, in quotes for the shell's sake. "
                "An option's columns are joined by commas, not spaces."
            )
        for column, condition in conditions.items():
            where[column] = _both(column, where[column], condition) if column in where else condition
    return where


def read_json(text: str | bytes, option: str, kind: type = dict) -> Any:
    try:
        found = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"{option} is not valid JSON: {error}.") from None
    if not isinstance(found, kind):
        raise InvalidRequest(f"{option} must be a JSON {'object' if kind is dict else 'list'}.")
    return found


def listed(text: str) -> list[str]:
    r"""The parts between commas, less the spaces after a comma; \, is a comma within one."""
    return [part.replace("\\,", ",") for part in re.split(r"(?<!\\),\s*", text)]


def read_columns(words: Iterable[str], columns: Collection[str]) -> list[str]:
    return [name for word in words for name in ([word] if word in columns else listed(word))]


def read_pairs(words: Iterable[str], option: str, form: str, names: Collection[str] = ()) -> dict[str, str]:
    """NAME=VALUE words as a dict. One of `names` may itself hold the sign."""
    pairs = {}
    for word in words:
        starts = [name for name in names if word.startswith(f"{name}=")]
        name = max(starts, key=len, default=word.partition("=")[0])
        if "=" not in word:
            raise InvalidRequest(f"{option} takes {form}, not {word!r}.")
        pairs[name] = word[len(name) + 1 :]
    return pairs


def read_number(text: str) -> int | float | str:
    """A number if it is one; the request's own checks refuse what is not."""
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return text


def _divided(word: str, columns: Collection[str]) -> tuple[str, str, str] | None:
    """Column, operator and value. The operator is the first one, unless a later one ends a column's name."""
    signs = [sign for start in range(len(word)) if (sign := _OPERATOR.match(word, start))]
    if not signs:
        return None
    sign = next((sign for sign in reversed(signs) if word[: sign.start()] in columns), signs[0])
    column, text = word[: sign.start()], word[sign.end() :]
    return (column, sign[0], text) if column in columns else (column.strip(), sign[0], text.strip())


def _condition(dataset: "Dataset", column: str, kind: str | None, operator: str, text: str) -> Any:
    if operator in _BOUNDS:
        return {_BOUNDS[operator]: text}
    values: list[str | None] = [part.strip() or None for part in listed(text.removeprefix("="))]
    # A category such as "Smith, John" or "=1+1" means itself, with no need to escape it.
    if text and values != [text] and kind == "text" and dataset.count({column: text}):
        values = [text]
    if kind in ("integer", "number") and _may_be_one_number(dataset, column, kind, text):
        raise InvalidRequest(
            f"{text!r} could be one number or a list. Write a number as in 1234.5, "
            f"and a list with a space after each comma: '{column}{operator}{text.replace(',', ', ')}'.",
            column=column,
        )
    wanted = values[0] if len(values) == 1 else values
    return {"not": wanted} if operator == "!=" else wanted


def _may_be_one_number(dataset: "Dataset", column: str, kind: str, text: str) -> bool:
    """Such as 1,500 in a column that reaches 1500, or 7,25 in one that holds 7.25."""
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        reaching = {"le" if text[0] == "-" else "ge": text.replace(",", "")}
        if ",0" in text or dataset.count({column: reaching}):
            return True
    is_decimal = kind == "number" and re.fullmatch(r"-?\d+,\d+", text)
    return bool(is_decimal and dataset.count({column: text.replace(",", ".")}))


def _both(column: str, first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        if first.keys() == second.keys() == {"not"}:
            sides = (side["not"] for side in (first, second))
            return {"not": [value for side in sides for value in (side if isinstance(side, list) else [side])]}
        if "not" not in first | second and first.keys() & second.keys() <= {"missing"}:
            return first | second | {"missing": first.get("missing", False) and second.get("missing", False)}
    raise InvalidRequest(
        f"Column {column!r} has two conditions that cannot be joined: only a lower and an upper bound can, or two !=. "
        f"For either of two values, write {column}=a,b.",
        column=column,
    )
