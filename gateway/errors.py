"""The two kinds of failure that Drover reports: one to a caller, one to the operator."""


class ApiError(Exception):
    """A refusal or failure that the caller of a request is told about."""

    def __init__(self, status: int, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.field = field


class SetupError(Exception):
    """Something the operator must fix. The command line prints it without a traceback."""


def bad_request(message: str) -> ApiError:
    return ApiError(400, "BadRequest", message)


def unauthorized() -> ApiError:
    return ApiError(401, "Unauthorized", "Unauthorized 401: must authenticate")


def denied(message: str) -> ApiError:
    return ApiError(403, "PermissionDenied", message)


def not_found(message: str) -> ApiError:
    return ApiError(404, "NotFound", message)


def not_allowed(message: str) -> ApiError:
    return ApiError(405, "MethodNotAllowed", message)


def invalid_body(message: str, field: str | None = None) -> ApiError:
    return ApiError(422, "InvalidBodyContent", message, field)


def unavailable(message: str) -> ApiError:
    return ApiError(503, "ClusterUnavailable", message)
