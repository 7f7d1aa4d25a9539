"""One family of errors: the core raises them, HTTP carries them as RFC 9457 problems, the SDK raises them again."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from http import HTTPStatus
from typing import Any, ClassVar, Self

_BY_CODE: dict[str, type["TallytreeError"]] = {}
_STANDARD_MEMBERS = ("type", "title", "status", "detail", "code")


class TallytreeError(Exception):
    """`code` is for programs and never changes; `detail` is for people; `extra` names the column, field or row."""

    code: ClassVar[str] = "internal_error"
    status: ClassVar[int] = 500

    def __init__(self, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.extra = extra

    def __init_subclass__(cls) -> None:
        _BY_CODE.setdefault(cls.code, cls)

    def problem(self) -> dict[str, Any]:
        """The error as an RFC 9457 problem."""
        title = HTTPStatus(self.status).phrase
        return self.extra | dict(
            zip(_STANDARD_MEMBERS, ("about:blank", title, self.status, self.detail, self.code), strict=True)
        )


def from_problem(problem: Mapping[str, Any]) -> TallytreeError:
    """The error that `problem` was made from."""
    extra = {key: value for key, value in problem.items() if key not in _STANDARD_MEMBERS}
    return _BY_CODE.get(problem.get("code", ""), TallytreeError)(problem.get("detail", "The service failed."), **extra)


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name[:200].casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else otherwise


class InvalidRequest(TallytreeError):
    """The request is malformed or contradicts itself; `field` names the culprit."""

    code = "invalid_request"
    status = 422


class UnknownColumn(InvalidRequest):
    """The dataset has no such column."""

    code = "unknown_column"

    @classmethod
    def among(cls, column: str, known: Iterable[str]) -> Self:
        hint = suggestion(column, known, "List the dataset's columns to see their names.")
        return cls(f"There is no column {column!r}. {hint}", column=column)


class InvalidValue(InvalidRequest):
    """A value cannot be read as its column's type."""

    code = "invalid_value"


class UnreadableFile(InvalidRequest):
    """The file is damaged, ragged or in no known format."""

    code = "unreadable_file"


class UnreadableTree(InvalidRequest):
    """A saved tree is damaged, or of a newer format."""

    code = "unreadable_tree"


class AmbiguousFile(InvalidRequest):
    """The file can be read in two ways; `option` settles it."""

    code = "ambiguous_file"


class DoesNotFit(InvalidRequest):
    """Rows to append or score do not fit the columns."""

    code = "does_not_fit"


class LimitExceeded(InvalidRequest):
    """The request is past a stated limit; it carries `size` and `limit`."""

    code = "limit_exceeded"

    @classmethod
    def check(cls, size: int, limit: int, what: str, advice: str = "", **extra: Any) -> None:
        """Raise if `size` is over `limit`. `what` is a plural noun phrase, such as "queries in the batch"."""
        if size > limit:
            detail = f"Too many {what}: {size:,}, and the limit is {limit:,}. {advice}"
            raise cls(detail.strip(), size=size, limit=limit, **extra)


class TooLarge(LimitExceeded):
    """The body is too large, as sent or unpacked."""

    code = "too_large"
    status = 413


class TooManyTrainings(LimitExceeded):
    """The queue of trainings is full."""

    code = "too_many_trainings"
    status = 429


class Unauthorized(TallytreeError):
    """The key is absent or wrong."""

    code = "unauthorized"
    status = 401


class Forbidden(TallytreeError):
    """The key may only read, or the Host or Origin is foreign."""

    code = "forbidden"
    status = 403


class NotFound(TallytreeError):
    """There is nothing at this address."""

    code = "not_found"
    status = 404


class UnknownDataset(NotFound):
    """There is no such dataset."""

    code = "unknown_dataset"

    @classmethod
    def among(cls, name: str, known: Iterable[str]) -> Self:
        return cls(f"There is no dataset {name!r}. {suggestion(name, known, 'Upload it first.')}", dataset=name)


class UnknownTraining(NotFound):
    """There is no such training."""

    code = "unknown_training"


class UnknownTree(NotFound):
    """There is no such tree."""

    code = "unknown_tree"


class Conflict(TallytreeError):
    """The request does not suit the present state."""

    code = "conflict"
    status = 409


class DatasetExists(Conflict):
    """The name is taken."""

    code = "dataset_exists"


class StoreUnusable(Conflict):
    """The store has another writer, is of a newer format, or cannot be opened."""

    code = "store_unusable"


class DamagedShard(Conflict):
    """Stored data is gone or fails its checksum; `shard` names it."""

    code = "damaged_shard"


class TrainingFailed(Conflict):
    """A training's task kept failing."""

    code = "training_failed"


class TrainingCanceled(Conflict):
    """The training was canceled."""

    code = "training_canceled"


class Unavailable(TallytreeError):
    """The service, Redis or a worker cannot be reached."""

    code = "unavailable"
    status = 503


class SiteMissing(Unavailable):
    """A site that holds part of the dataset does not answer; `site` names it."""

    code = "site_missing"


class DiskFull(TallytreeError):
    """The store's disk is full. Nothing was changed."""

    code = "disk_full"
    status = 507
