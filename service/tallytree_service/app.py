"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI

from tallytree_service.access import Access
from tallytree_service.engine import Engine
from tallytree_service.gate import Gate
from tallytree_service.problems import handle_errors
from tallytree_service.routes import counts, datasets, page, predictions, status, trainings, trees, workers


def create_app(engine: Engine, access: Access) -> FastAPI:
    app = FastAPI(
        title="tallytree",
        summary="Exact counts and CHAID trees for big categorical tables.",
        version=version("tallytree"),
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.engine = engine
    app.add_middleware(Gate, access=access)
    handle_errors(app)
    # Routes are tried in order, and counts are by far the most frequent. An included router is matched twice.
    for routes in (counts, predictions, datasets, trainings, trees, workers, status, page):
        app.router.routes += routes.router.routes
    return app
