"""Routes for trainings."""

from tallytree_service.routes.common import v1_router

router = v1_router("trainings")
