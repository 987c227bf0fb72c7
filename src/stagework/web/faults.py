"""Errors as a client sees them: an HTTP status, our code, and nothing that it should not know."""

import logging
from dataclasses import dataclass, field
from http import HTTPStatus
from traceback import format_tb

from starlette.exceptions import HTTPException

from stagework import errors
from stagework.core import wording
from stagework.core.instance.facts import RecordsUnavailable
from stagework.core.reading import redaction

log = logging.getLogger("stagework.web")

STATUSES: dict[type[Exception], int] = {
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.GuardDenied: 409,
    errors.NoMatchingRoute: 409,
    errors.NotAvailable: 409,
    errors.Refused: 409,
    errors.InvalidInput: 422,
}
_CODES = {401: "unauthenticated", 403: "not-allowed", 404: "not-found", 405: "method-not-allowed"}
_DETAILS = {
    404: "Nothing is at this address.",
    405: "This address does not take that method. The Allow header lists those that it does.",
}


@dataclass
class Fault(Exception):
    """A request's failure. It can be raised too, for one that never reaches the engine."""

    status: int
    code: str
    detail: str
    fields: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    instance: str | None = None
    stage: str | None = None
    why: errors.Reason | None = None

    @property
    def title(self) -> str:
        return HTTPStatus(self.status).phrase


def fault_of(error: Exception, *, for_operator: bool) -> Fault:
    """What went wrong in the database or in the application's code goes to the log, not to the client."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, HTTPException):  # from the router, a form's parser or the application's authenticator
        status = error.status_code
        detail = _DETAILS.get(status, str(error.detail))
        return Fault(status, _CODES.get(status, "bad-request"), detail, headers=dict(error.headers or {}))
    if isinstance(error, errors.StageworkError):
        for kind, status in STATUSES.items():
            if isinstance(error, kind):
                return _refusal(status, error if for_operator else redaction.error(error))
    _log(error)
    if isinstance(error, errors.DamagedRow):  # it does not pass, so a client must not be told to try again
        if for_operator:
            return Fault(500, error.code, error.message, instance=error.instance)
        return Fault(500, error.code, "A stored instance is damaged. An operator must restore it.")
    if isinstance(error, errors.StoreError | RecordsUnavailable):
        detail = "A database cannot be used now. Try again, with the same Idempotency-Key."
        return Fault(503, error.code, detail, headers={"Retry-After": "1"})
    return Fault(500, "internal-error", "The request failed on the server, whose log says where.")


def _refusal(status: int, error: errors.StageworkError) -> Fault:
    fields = getattr(error, "fields", {})
    why = wording.reason_of(error)
    return Fault(status, error.code, error.message, fields, instance=error.instance, stage=error.stage, why=why)


def _log(error: Exception) -> None:
    """An exception's message may quote an instance's fields, so it is logged only when debugging."""
    if isinstance(error, errors.StoreError):
        log.error("A request failed. %s", error.message)
    elif log.isEnabledFor(logging.DEBUG):
        log.error("A request failed.", exc_info=error)
    else:
        origin = error.__cause__ or error
        log.error("A request failed with %s:\n%s", type(origin).__name__, "".join(format_tb(origin.__traceback__)))
