"""Routes for finished trees."""

from typing import Annotated, Any

from fastapi import Query, Response

from tallytree_core.export import export
from tallytree_core.scoring.gains import training_fit
from tallytree_schemas.base import Request
from tallytree_schemas.errors import DoesNotFit, UnknownColumn, UnknownDataset, UnknownTree
from tallytree_schemas.trees import Dialect, EvaluateRequest, Evaluation, ExportFormat, Tree, TreeList
from tallytree_service.problems import problems
from tallytree_service.routes.common import CurrentEngine, on_thread, v1_router

router = v1_router("trees")

_EXPORTS: dict[ExportFormat, tuple[str, str]] = {
    "text": ("text/plain", "txt"),
    "rules": ("text/plain", "rules.txt"),
    "segments": ("text/csv", "csv"),
    "json": ("application/json", "json"),
    "svg": ("image/svg+xml", "svg"),
    "dot": ("text/plain", "dot"),
    "pmml": ("application/xml", "pmml"),
    "python": ("text/plain", "py"),
    "sql": ("text/plain", "sql"),
}
_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}
_EXPORT_CONTENT: dict[str, Any] = {"content": {media_type: {} for media_type, _ in _EXPORTS.values()}}


class ExportOptions(Request):
    format: ExportFormat = "text"
    dialect: Dialect | None = None
    """For SQL; by default postgres."""
    table: str | None = None
    """The table that the SQL reads; by default the dataset's name. Dots part a schema from the table."""
    download: bool = False
    """Have a browser save the export and not show it."""


@router.get("/trees")
def list_trees(engine: CurrentEngine) -> TreeList:
    """List the trees, newest first."""
    return engine.trees.all()


@router.get("/trees/{id}", response_model=Tree, responses=problems(UnknownTree))
async def get_tree(id: str, engine: CurrentEngine) -> Response:
    """Give a tree. Saved to a file, it loads and scores with no service."""
    return Response(await on_thread(engine.trees.json, id), media_type="application/json")


@router.delete("/trees/{id}", status_code=204, responses=problems(UnknownTree))
def delete_tree(id: str, engine: CurrentEngine) -> None:
    """Delete a tree, and the record of its training."""
    engine.trees.delete(id)


@router.get("/trees/{id}/fit", responses=problems(UnknownTree))
def fit(id: str, engine: CurrentEngine) -> Evaluation:
    """Give the risk, confusion and gains of the training rows. The dataset is not needed."""
    return training_fit(engine.trees.shared(id))


@router.post("/trees/{id}/evaluate", responses=problems(UnknownTree, UnknownDataset, UnknownColumn, DoesNotFit))
async def evaluate(id: str, engine: CurrentEngine, request: EvaluateRequest | None = None) -> Evaluation:
    """Judge a tree on a dataset's rows, and test each segment for drift."""
    return await on_thread(engine.trees.evaluate, id, request or EvaluateRequest())


@router.get("/trees/{id}/export", response_class=Response, responses={200: _EXPORT_CONTENT, **problems(UnknownTree)})
def export_tree(id: str, options: Annotated[ExportOptions, Query()], engine: CurrentEngine) -> Response:
    """Write a tree for people to read, or for another program to score with."""
    written = export(engine.trees.shared(id), options.format, options.dialect, options.table)
    media_type, suffix = _EXPORTS[options.format]
    # The id is one that we made, since a tree was found under it. No name of the user's enters a header.
    disposition = f'{"attachment" if options.download else "inline"}; filename="tree-{id}.{suffix}"'
    return Response(written, media_type=media_type, headers=_INERT | {"Content-Disposition": disposition})
