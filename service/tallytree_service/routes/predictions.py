"""The route that scores rows with a tree."""

import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import orjson
import polars as pl
from anyio import to_thread
from fastapi import Query, Request, Response

from tallytree_core.export.files import write_frame
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import (
    DoesNotFit,
    InvalidRequest,
    InvalidValue,
    LimitExceeded,
    TooLarge,
    UnknownDataset,
    UnknownTree,
    UnreadableFile,
)
from tallytree_schemas.trees import PREDICTION_FIELDS, FileFormat, PredictionField, Predictions, PredictRequest
from tallytree_service.engine import Engine
from tallytree_service.problems import problems
from tallytree_service.routes.common import FILE_BODY, CurrentEngine, spooled, v1_router

if TYPE_CHECKING:
    from tallytree_core.scoring.scores import Scores

router = v1_router("trees")

_MEDIA_TYPES: dict[FileFormat | Literal["json"], str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.file",
}
_JSON_REQUEST = re.compile(rb'\s*\{\s*"(rows"\s*:\s*\[|dataset"\s*:|where"\s*:\s*\{)')
_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": PredictRequest.model_json_schema()}}
        | FILE_BODY["requestBody"]["content"],
    }
}
_RESPONSES: dict[int | str, dict[str, Any]] = problems(
    UnknownTree, UnknownDataset, DoesNotFit, InvalidValue, UnreadableFile, LimitExceeded
) | {200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}}


class PredictOptions(ReadOptions):
    format: FileFormat | Literal["json"] | None = None
    """By default what Accept names; failing that, JSON for JSON and CSV for a file."""
    only: list[PredictionField] = []
    """Give these fields alone, without a file's own columns."""


@router.post("/trees/{id}/predict", response_model=Predictions, responses=_RESPONSES, openapi_extra=_BODY)
async def predict(
    id: str, options: Annotated[PredictOptions, Query()], request: Request, engine: CurrentEngine
) -> Response:
    """Score rows, a stored dataset, or the file in the body. A file comes back with the predictions as new columns."""
    async with spooled(request, engine) as body:
        return await to_thread.run_sync(_predict, engine, id, body, request, options)


def _predict(engine: Engine, id: str, body: Path, request: Request, options: PredictOptions) -> Response:
    sent_json = _is_json(body, request)
    accept = request.headers.get("accept", "")
    accepted = (name for name, media_type in _MEDIA_TYPES.items() if media_type in accept)
    format = options.format or next(accepted, None) or ("json" if sent_json else "csv")
    if sent_json:
        scores = engine.trees.predict(id, _parsed(body))
    else:
        TooLarge.check(body.stat().st_size, limits.SCORED_FILE_BYTES, "bytes to score", "Upload it as a dataset.")
        scorer = engine.trees.scorer(id)
        if format != "json" and not options.only:
            return _file_response(scorer.scored_file(body, options), format)
        scores = scorer.score(body, options)
    only = options.only or PREDICTION_FIELDS
    _check_size(scores, len(only), "probabilities" in only, format == "json")
    if format == "json":
        return Response(
            orjson.dumps(scores.to_wire(only), option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
        )
    return _file_response(scores.to_frame(only), format)


def _is_json(body: Path, request: Request) -> bool:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip()
    if media_type.lower() == "application/json":
        return True
    with body.open("rb") as file:
        return _JSON_REQUEST.match(file.read(256)) is not None


def _parsed(body: Path) -> PredictRequest:
    TooLarge.check(body.stat().st_size, limits.JSON_BYTES, "bytes of JSON", "Send the rows as a file.")
    try:
        return PredictRequest.parse(orjson.loads(body.read_bytes()))
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.") from None


def _check_size(scores: "Scores", fields: int, with_probabilities: bool, as_json: bool) -> None:
    width = fields + with_probabilities * (len(scores.tree.target.categories or []) - 1)
    limit = limits.JSON_PREDICTIONS if as_json else limits.FILE_PREDICTIONS
    advice = "Ask for Arrow or Parquet, for fewer fields with `only`, or for fewer rows with `where`."
    LimitExceeded.check(len(scores.node) * width, limit, "values in the answer", advice)


def _file_response(frame: pl.DataFrame, format: FileFormat) -> Response:
    file = io.BytesIO()
    write_frame(frame, format, file)
    headers = {"Content-Disposition": f'attachment; filename="scored.{format}"', "X-Content-Type-Options": "nosniff"}
    return Response(file.getbuffer(), headers=headers, media_type=_MEDIA_TYPES[format])
