"""Reads the server's answers, and tells its failures apart."""

import asyncio
import re
from typing import TypeVar

import msgspec

from controller.kube import errors
from policies.records.depth import at_any_depth, pruned

T = TypeVar("T")

_LONGEST_MESSAGE = 1000
_ADMISSION = re.compile(r'admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy \'')
_AUTHORIZATION = re.compile(r'forbidden: User ".*" cannot ')
_BY_CODE = {
    400: errors.Refused,
    401: errors.Unauthorized,
    404: errors.NoSuchResource,
    409: errors.Conflict,
    410: errors.Expired,
    413: errors.Refused,
    422: errors.Refused,
    429: errors.Overloaded,
}


class _Cause(msgspec.Struct, frozen=True):
    reason: str = ""
    field: str = ""


class _Details(msgspec.Struct, frozen=True):
    name: str = ""
    kind: str = ""
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct, frozen=True):
    kind: str = ""
    code: int = 500
    message: str = ""
    details: _Details = _Details()


def parse(body: bytes | msgspec.Raw, shape: type[T]) -> T:
    """Decodes a successful answer. Anything else in its place, such as a login page, is a ServerError."""
    try:
        return at_any_depth(lambda raw: msgspec.json.decode(raw, type=shape), body)
    except (ValueError, msgspec.DecodeError) as error:
        raise errors.ServerError(200, f"the answer is not from a Kubernetes API: {error}") from None


async def parse_objects(body: bytes, shape: type[T]) -> T:
    """`parse` for what tenants wrote. Pruning megabytes of deep JSON takes seconds, so a thread does it."""
    try:
        return msgspec.json.decode(body, type=shape)
    except RecursionError:
        body = await asyncio.to_thread(pruned, body)
    except (ValueError, msgspec.DecodeError):
        pass
    return parse(body, shape)


def event_failure(status: msgspec.Raw) -> errors.ApiError:
    """The error that a watch's ERROR event stands for."""
    return failure(parse(status, _Status).code, bytes(status))


def failure(code: int, body: bytes) -> errors.ApiError:
    """The error that a failed request's answer stands for."""
    status = _status(body)
    details = status.details
    message = status.message[:_LONGEST_MESSAGE] or "the server gave no reason"
    # A webhook chooses its own code, so its denial must not be read as "gone" or "overloaded".
    if _ADMISSION.search(message):
        return errors.Refused(code, message)
    if code == 403:
        admission = status.kind == "Status" and (details.causes or not _AUTHORIZATION.search(message))
        return (errors.Refused if admission else errors.Forbidden)(code, message)
    if code == 404 and details.name:
        return errors.NotFound(code, message, details.name, details.kind)
    if code == 422 and any(cause.field == "metadata.uid" for cause in details.causes):
        return errors.Conflict(code, message)
    if any(cause.reason == "DisruptionBudget" for cause in details.causes) or (
        code == 500 and "more than one PodDisruptionBudget" in message
    ):
        return errors.BudgetRefusal(code, message)
    if any(cause.reason == "ResourceVersionTooLarge" for cause in details.causes):
        return errors.Expired(code, message)
    return _BY_CODE.get(code, errors.ServerError if code >= 500 else errors.ApiError)(code, message)


def _status(body: bytes) -> _Status:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (ValueError, msgspec.DecodeError):
        status = _Status()
    if status.kind == "Status":
        return status
    return _Status(message=body[:200].decode(errors="replace").strip())
