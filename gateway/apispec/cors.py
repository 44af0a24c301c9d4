"""Lets pages of the origins that the operator has named, and no others, read Drover's replies."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from gateway.apispec.call import Front


def with_cors(app: ASGIApp, front: Front) -> ASGIApp:
    if not front.allowed_origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=sorted(front.allowed_origins),
        allow_credentials=True,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["X-Api-Schemas", "X-Api-Cattle-Auth", "X-Api-Csrf", "Warning"],
    )
