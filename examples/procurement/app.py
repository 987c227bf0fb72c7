"""The web application: its own few routes, and Stagework's console and API under /flows."""

from contextlib import asynccontextmanager
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Body, Depends, FastAPI, HTTPException, Path, Request
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy import delete

from examples.procurement.people import Directory, actors, add_companies
from examples.procurement.tables import Approver, Person, Sessions, open_database
from examples.procurement.workflows import ZONE, nightly, purchase
from stagework import Actor, Engine, F, Match, Notify, StageworkError, Worker
from stagework.web import create_app

routes = APIRouter()


def create_application(url, mail, site, clock=None):
    """`mail` is an SMTP URL or a function of a notice, and `site` is the address that its links lead to."""
    database = open_database(url)
    add_companies()
    notify = Notify(mail, link=f"{site}/flows", sender="purchasing@example.com", remind="1h", zone=ZONE)
    engine = Engine(url, [purchase, nightly], people=Directory(), notify=notify, clock=clock)

    @asynccontextmanager
    async def lifespan(app):
        async with Worker(engine):
            yield
        engine.close()
        database.dispose()

    app = FastAPI(title="Procurement", lifespan=lifespan, exception_handlers={StageworkError: refusal})
    app.state.engine, app.state.database = engine, database
    app.include_router(routes)
    app.mount("/flows", create_app(engine, authenticate, name="Procurement", may_start=may_start))
    return app


def authenticate(request):
    token = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("token", "")
    return next(iter(actors(Person.token == token)), None)


def may_start(actor, workflow):
    return workflow == purchase.name and "supplier" not in actor.roles


def refusal(request, error):
    return JSONResponse({"code": error.code, "detail": error.message}, 422)


def signed_in(role=None):
    def actor_of(request: Request):
        if not (actor := authenticate(request)):
            raise HTTPException(401, "Sign in first.")
        if role and role not in actor.roles:
            raise HTTPException(403, f"This needs the role {role!r}.")
        return actor

    return Depends(actor_of)


@routes.get("/sign-in/{token}")
def sign_in(token: str):
    response = RedirectResponse("/flows/")
    response.set_cookie("token", token, httponly=True, samesite="lax")
    return response


@routes.put("/approvers/{cost_centre}", status_code=204)
def set_approvers(
    cost_centre: str, chain: Annotated[dict[str, Decimal], Body()], actor: Annotated[Actor, signed_in("finance")]
):
    """Each person, and the amount above which they approve. A chain that has begun does not change."""
    if unknown := chain.keys() - {one.id for one in actors(Person.tenant == actor.tenant, Person.id.in_(chain))}:
        raise HTTPException(422, f"There is nobody with the id {min(unknown)!r}.")
    where = {"tenant": actor.tenant, "cost_centre": cost_centre}
    with Sessions.begin() as session:
        session.execute(delete(Approver).filter_by(**where))
        session.add_all(Approver(**where, person=person, above=above) for person, above in chain.items())


@routes.post("/webhooks/delivered", status_code=202)
def delivered(
    request: Request,
    order_number: Annotated[str, Body()],
    event: Annotated[str, Body()],
    supplier: Annotated[Actor, signed_in("supplier")],
):
    """It may come twice, or before the order's number has been committed here."""
    order = Match(purchase, order_number=order_number)
    request.app.state.engine.send(order, "delivered", actor=supplier, ttl="7d", idempotency_key=event)


@routes.get("/purchases")
def search(request: Request, actor: Annotated[Actor, signed_in()], text: str | None = None, above: Decimal = 0):
    """The largest 50 that fit, of those that this person may see."""
    engine = request.app.state.engine
    found = engine.list(purchase, where=F.total > above, text=text, order_by="-total", limit=50, actor=actor)
    return [{"id": one.id, "stage": one.stage, "title": one.data.title, "total": str(one.data.total)} for one in found]


@routes.get("/reports/{year}/{month}")
def monthly_report(
    request: Request,
    year: Annotated[int, Path(ge=2000, le=3000)],
    month: Annotated[int, Path(ge=1, le=12)],
    actor: Annotated[Actor, signed_in("finance")],
):
    """Finance gets the figures of the whole company, also of purchases that it had no part in."""
    first = date(year, month, 1)
    following = (first + timedelta(days=31)).replace(day=1)
    company = request.app.state.engine.tenant(actor.tenant)
    return company.report(purchase, since=first, until=following, by="cost_centre").to_dict()
