"""Serves the explorer's files and the Dashboard's. None needs a credential."""

import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from starlette.responses import JSONResponse, Response

from gateway.apispec.call import Call
from gateway.apispec.replies import EXPLORER_PATH, redirect
from gateway.errors import SetupError, not_allowed, not_found
from gateway.explorer.folder import Folder

_EXPLORER = Path(__file__).with_name("static")
_EXPLORER_SEGMENTS = EXPLORER_PATH.split("/")[1:]
# The explorer's page comes with a policy of its own. Its files are never pages.
_ASSET_POLICY = "default-src 'none'"
# The Dashboard inserts its styles at run time.
_DASHBOARD_POLICY = (
    "default-src 'self'; script-src 'self' {scripts}; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; worker-src 'self' blob:; object-src 'none'; "
    "base-uri 'self'; form-action 'self'; frame-ancestors 'self'"
)
# The Dashboard loads what /v1/uiplugins lists, and finds it in `window` under its name and version.
_MENU_SCRIPT = "dashboard-menu.js"
_MENU_EXTENSION = {
    "name": "drover-menu",
    "version": "1",
    "endpoint": f"/v1/uiplugins/{_MENU_SCRIPT}",
    "metadata": {"direct": "true", "catalog.cattle.io/ui-extensions-version": "^3.0.0"},
}


class Pages:
    def __init__(self, dashboard: Path | None, api_ui: Path | None) -> None:
        self._explorer = _explorer(api_ui or _EXPLORER)
        self._dashboard = _dashboard(dashboard) if dashboard else None
        self._extensions = Folder(_EXPLORER, _ASSET_POLICY)

    async def serve(self, call: Call, segments: list[str]) -> Response:
        if call.method not in ("GET", "HEAD"):
            raise not_allowed("pages can only be read")
        folder = self._dashboard
        if segments[:2] == _EXPLORER_SEGMENTS:
            folder, path = self._explorer, self._explorer.find(segments[2:])
        elif segments == ["v1", "uiplugins"]:
            return JSONResponse({"entries": {_MENU_EXTENSION["name"]: _MENU_EXTENSION}})
        elif call.path == _MENU_EXTENSION["endpoint"]:
            folder, path = self._extensions, _EXPLORER / _MENU_SCRIPT
        elif segments == [""] or (folder and call.path == "/dashboard"):
            return redirect(call, call.base + ("/dashboard/" if folder else "/v1"))
        elif segments[0] != "dashboard":
            path = folder.find(segments) if folder and segments == ["favicon.png"] else None
        elif folder:
            # Any other path is one of the Dashboard's own routes.
            path = folder.find(segments[1:]) or folder.find(["index.html"])
        else:
            raise not_found(
                "no Dashboard is served here: build it with `make dashboard`, and give --dashboard"
            )
        if not (folder and path):
            raise not_found("there is no such file")
        return await folder.reply(call, path)


def _explorer(directory: Path) -> Folder:
    _entry(directory, "ui.min.js")
    return Folder(directory, _ASSET_POLICY)


def _dashboard(directory: Path) -> Folder:
    """The scripts inside its index are the only inline ones that may run."""
    inline = re.findall(r"<script>(.*?)</script>", _entry(directory, "index.html"), re.DOTALL)
    hashes = (f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" for script in inline)
    return Folder(directory, _DASHBOARD_POLICY.format(scripts=" ".join(hashes)))


def _entry(directory: Path, name: str) -> str:
    try:
        return (directory / name).read_text("utf-8", errors="replace")
    except OSError as error:
        raise SetupError(
            f"cannot read {name} in {directory} ({error.strerror}): name the directory that the build made"
        ) from error
