"""/v1/search: one collection across clusters and kinds."""

from starlette.responses import Response

from gateway.apispec.call import Call
from gateway.auth.authenticator import Caller
from gateway.errors import not_found
from gateway.management.service import Management
from gateway.v1.directory import Directories


async def serve_search(
    call: Call, caller: Caller, management: Management, directories: Directories
) -> Response:
    raise not_found("there is nothing at this URL")
