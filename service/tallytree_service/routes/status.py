"""Routes for monitoring."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tallytree_schemas.base import Answer

router = APIRouter(tags=["status"])


class Health(Answer):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def health() -> Health:
    """Answer once the service can serve."""
    return Health()


@router.get("/metrics", response_class=Response)
def metrics() -> Response:
    """Give Prometheus metrics."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
