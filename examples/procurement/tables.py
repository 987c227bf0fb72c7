"""The application's own tables. They share a database with Stagework's, so that one commit can write both."""

import secrets
from decimal import Decimal
from typing import ClassVar

from sqlalchemy import Numeric, create_engine, make_url
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker
from sqlalchemy.schema import CreateSchema

Sessions = sessionmaker(expire_on_commit=False)  # `open_database` binds it


class Table(DeclarativeBase):
    type_annotation_map: ClassVar = {Decimal: Numeric(14, 2)}


def open_database(url):
    """It takes Stagework's URL, which on PostgreSQL may name a schema."""
    address = make_url(url.replace("postgresql:", "postgresql+psycopg:", 1))
    schema = address.query.get("schema")
    options = {"schema_translate_map": {None: schema}}
    # A pooler such as PgBouncer may not keep prepared statements.
    driver = {"prepare_threshold": None} if address.get_backend_name() == "postgresql" else {}
    address = address.difference_update_query(["schema"])
    database = create_engine(address, execution_options=options, connect_args=driver)
    with database.begin() as connection:
        if schema:
            connection.execute(CreateSchema(schema, if_not_exists=True))
        Table.metadata.create_all(connection)
    Sessions.configure(bind=database)
    return database


class Person(Table):
    __tablename__ = "people"
    id: Mapped[str] = mapped_column(primary_key=True)
    tenant: Mapped[str] = mapped_column(index=True)
    name: Mapped[str]
    role: Mapped[str | None]
    manager: Mapped[str | None]
    token: Mapped[str] = mapped_column(unique=True, default=lambda: secrets.token_urlsafe())


class Approver(Table):
    """Finance keeps these: who must approve a cost centre's purchases above an amount. The lowest goes first."""

    __tablename__ = "approvers"
    tenant: Mapped[str] = mapped_column(primary_key=True)
    cost_centre: Mapped[str] = mapped_column(primary_key=True)
    person: Mapped[str] = mapped_column(primary_key=True)
    above: Mapped[Decimal]


class Entry(Table):
    """A line of the ledger. Nothing is deleted: an entry is undone by its opposite."""

    __tablename__ = "ledger"
    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str] = mapped_column(index=True)
    cost_centre: Mapped[str]
    account: Mapped[str]  # "committed" or "paid"
    amount: Mapped[Decimal]
