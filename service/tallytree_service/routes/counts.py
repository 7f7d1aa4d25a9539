"""Routes for counts."""

from tallytree_service.routes.common import v1_router

router = v1_router("counts")
