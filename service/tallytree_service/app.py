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
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    app.add_middleware(Gate, access=access)
    handle_errors(app)
    # Routes are tried in order, and counts are by far the most frequent.
    for routes in (counts, datasets, trainings, trees, workers, predictions, status, page):
        app.include_router(routes.router)
    return app
