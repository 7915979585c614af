"""What can go wrong with a request. The text of each error is one line for a person."""


class KubeError(Exception):
    def __str__(self) -> str:
        return " ".join(super().__str__().split())


class BadKubeconfig(KubeError):
    """No server or no credentials could be had from the configuration."""


class BadName(KubeError):
    """The text cannot name an object, so no request was made."""


class Unreachable(KubeError):
    """No whole answer came. A write may or may not have happened."""


class TooLarge(KubeError):
    """The answer was given up on, as the caller asked."""


class Withheld(KubeError):
    """The guard said no. Nothing was sent."""


class NotStored(KubeError):
    """What had to be stored first could not be. Nothing was sent."""


class ApiError(KubeError):
    """The server answered with a failure."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return " ".join(f"{self.message} (HTTP {self.code})".split())


class Unauthorized(ApiError):
    """The credentials were not accepted."""

    def __str__(self) -> str:
        return f"the API server refused the credentials: {super().__str__()}"


class Forbidden(ApiError):
    """A permission is missing."""


class Refused(ApiError):
    """Admission or validation said no, so the same request would fail again."""


class NotAdmitted(ApiError):
    """An admission webhook failed before anything was changed."""


class NotFound(ApiError):
    """The named object does not exist. `kind` is the server's word for it, usually the plural."""

    def __init__(self, code: int, message: str, name: str = "", kind: str = "") -> None:
        super().__init__(code, message)
        self.name = name
        self.kind = kind


class NoSuchResource(ApiError):
    """The path is not served. This says nothing about any object."""


class Conflict(ApiError):
    """The object is not the one, or not the version, that the request named."""


class Expired(ApiError):
    """The resource version or continue token is too old."""


class BudgetRefusal(ApiError):
    """Disruption budgets hold this pod. The server itself is well."""


class Overloaded(ApiError):
    """The server asks for fewer requests of this sort. That says nothing of any other sort."""

    retry_after = 1.0  # seconds


class ServerError(ApiError):
    """The server, or something in front of it, failed."""


def may_have_happened(error: KubeError) -> bool:
    """Only a clear no says that a write was not made."""
    refused = isinstance(error, ApiError) and error.code < 500
    return not (refused or isinstance(error, BudgetRefusal | NotAdmitted | Withheld | NotStored))
