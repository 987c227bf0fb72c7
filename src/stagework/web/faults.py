"""Errors as a client sees them: an HTTP status, our code, and nothing that it should not know."""

import logging
from dataclasses import dataclass, field
from http import HTTPStatus

from starlette.exceptions import HTTPException

from stagework import errors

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
_ROUTING = {
    404: ("not-found", "Nothing is at this address."),
    405: ("method-not-allowed", "This address does not take that method. The Allow header lists those that it does."),
}


@dataclass
class Fault(Exception):
    """A request's failure. It can be raised too, for one that never reaches the engine."""

    status: int
    code: str
    detail: str
    fields: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return HTTPStatus(self.status).phrase


def fault_of(error: Exception) -> Fault:
    """What went wrong in the database or in the application's code goes to the log, not to the client."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, HTTPException):
        code, detail = _ROUTING.get(error.status_code, ("bad-request", error.detail))
        return Fault(error.status_code, code, detail, headers=dict(error.headers or {}))
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), None)
    if status and isinstance(error, errors.StageworkError):
        return Fault(status, error.code, error.message, getattr(error, "fields", {}))
    log.error("A request failed.", exc_info=error)
    if isinstance(error, errors.StoreError):
        detail = "The database cannot be used now. Try again, with the same Idempotency-Key."
        return Fault(503, error.code, detail, headers={"Retry-After": "1"})
    return Fault(500, "internal-error", "The request failed on the server, whose log says why.")
