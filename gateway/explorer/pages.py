"""Serves the explorer's files and the Dashboard's. None needs a credential."""

from pathlib import Path

from starlette.types import ASGIApp

from gateway.apispec.call import Call
from gateway.apispec.replies import redirect


class Pages:
    def __init__(self, dashboard: Path | None, api_ui: Path | None) -> None:
        self._dashboard = dashboard

    async def serve(self, call: Call, segments: list[str]) -> ASGIApp:
        return redirect(call, f"{call.base}/v1")
