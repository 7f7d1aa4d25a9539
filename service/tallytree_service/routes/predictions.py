"""The route that scores rows with a tree."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from tallytree_core.export.files import write_frame
from tallytree_core.scoring.scored_csv import scored_csv
from tallytree_core.scoring.scores import Scores
from tallytree_core.table.load import Loaded
from tallytree_core.table.read.source import InLine
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadQuery
from tallytree_schemas.errors import (
    DoesNotFit,
    InvalidValue,
    LimitExceeded,
    UnknownDataset,
    UnknownTree,
    UnreadableFile,
)
from tallytree_schemas.media import ARROW_STREAM, MEDIA_TYPES, PACKED
from tallytree_schemas.plain import loads
from tallytree_schemas.trees import PREDICTION_FIELDS, FileFormat, PredictionField, Predictions, PredictRequest
from tallytree_service.engine import Engine
from tallytree_service.problems import problems
from tallytree_service.routes.common import (
    CurrentEngine,
    json_or_file,
    json_or_file_body,
    json_response,
    on_thread,
    v1_router,
)
from tallytree_service.unstored import load_unstored

router = v1_router("trees")

_JSON_REQUEST = re.compile(rb'\s*\{\s*"(rows"\s*:\s*\[|dataset"\s*:|where"\s*:\s*\{)')
_BODY = json_or_file_body(PredictRequest)
_RESPONSES: dict[int | str, dict[str, Any]] = problems(
    UnknownTree, UnknownDataset, DoesNotFit, InvalidValue, UnreadableFile, LimitExceeded
) | {200: {"content": {media_type: {} for media_type in (ARROW_STREAM, *MEDIA_TYPES.values())}}}


class PredictOptions(ReadQuery):
    format: FileFormat | Literal["json"] | None = None
    """By default what Accept names; failing that, JSON for JSON and CSV for a file."""
    only: list[PredictionField] = []
    """Give these fields alone, without a file's own columns."""


@router.post("/trees/{id}/predict", response_model=Predictions, responses=_RESPONSES, openapi_extra=_BODY)
async def predict(
    id: str, options: Annotated[PredictOptions, Query()], request: Request, engine: CurrentEngine
) -> Response:
    """Score rows, a stored dataset, or the file in the body. A file comes back with the predictions as new columns."""
    async with json_or_file(request, engine, _JSON_REQUEST) as body:
        return await on_thread(_predict, engine, id, body, options, request.headers.get("accept", ""))


def _predict(engine: Engine, id: str, body: bytearray | Path, options: PredictOptions, accept: str) -> Response:
    accepted = (name for name, media_type in MEDIA_TYPES.items() if media_type in accept)
    streamed = options.format is None and ARROW_STREAM in accept
    format = options.format or ("arrow" if streamed else next(accepted, "csv" if isinstance(body, Path) else "json"))
    only = options.only or PREDICTION_FIELDS
    given, packed = None, options.format is None and accept == PACKED
    if not isinstance(body, Path):
        scores = engine.trees.predict(id, PredictRequest.parse(loads(body)))
    else:
        scorer, with_columns = engine.trees.scorer(id), format != "json" and not options.only and not packed
        loaded = load_unstored(
            body, options if with_columns else InLine.of(options), scorer.specs, limits.FILE_PREDICTIONS
        )
        scores, given = scorer.score(loaded.table), loaded if with_columns else None
    if packed:
        _check_size(scores, 0, ["node", "unseen"], as_json=False)
        return Response(scores.packed(), media_type=PACKED)
    _check_size(scores, len(given.written_names) if given else 0, only, as_json=format == "json")
    if format == "json":
        return json_response(scores.to_wire(only))
    if streamed:
        return Response(_frame(scores, given, only).write_ipc_stream(None).getbuffer(), media_type=ARROW_STREAM)
    return _file_response(scores, given, only, format)


def _check_size(scores: Scores, given_columns: int, only: Collection[str], as_json: bool) -> None:
    width = given_columns + len(only) + ("probabilities" in only) * (len(scores.tree.target.categories or []) - 1)
    limit = limits.JSON_PREDICTIONS if as_json else limits.FILE_PREDICTIONS
    advice = "Ask for Arrow or Parquet, for fewer fields with `only`, or for fewer rows with `where`."
    LimitExceeded.check(len(scores.outcomes) * width, limit, "values in the answer", advice)


def _frame(scores: Scores, given: Loaded | None, only: Collection[str]) -> pl.DataFrame:
    return scores.after(given.as_written()) if given else scores.to_frame(only)


def _file_response(scores: Scores, given: Loaded | None, only: Collection[str], format: FileFormat) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="scored.{format}"', "X-Content-Type-Options": "nosniff"}
    if format == "csv":
        return StreamingResponse(scored_csv(scores, given, only), headers=headers, media_type=MEDIA_TYPES[format])
    file = io.BytesIO()
    write_frame(_frame(scores, given, only), format, file)
    return Response(file.getbuffer(), headers=headers, media_type=MEDIA_TYPES[format])
