"""What reports read of many instances.

Each statement gives a single row of text. Decoding that at once takes a fraction of the time that a driver needs
for as many rows, and on SQLite it leaves the interpreter to other threads meanwhile.
"""

from typing import NamedTuple

from msgspec import json

from stagework.core.instance.state import Values
from stagework.core.instance.tenants import labels_read
from stagework.reports.periods import Period
from stagework.reports.trails import Trail
from stagework.store.dialects import Query
from stagework.store.queries.confinement import confined
from stagework.store.transaction import Transaction

LAST_ID = "~"  # sorts after every id

_decode_trails, _decode_times = json.Decoder(list[Trail]).decode, json.Decoder(list[int]).decode

# An effect's result or a child may change an instance after its end. Only then is the history asked for that time.
_COLUMNS = """
    i.id, i.version, i.stage, i.status, i.visit, i.seq, i.started_at, i.entered_at,
    case when i.status = 'running' then null when i.updated_at = i.entered_at then i.entered_at else coalesce((
        select max(at) from {t}events
        where instance = i.id and visit = i.visit and {json detail} ->> 'status' is not null
    ), i.updated_at) end
    """
_SQLITE = f"select json_group_array(json_array({_COLUMNS}))"
_POSTGRES = f"select cast(coalesce(json_agg(json_build_array({_COLUMNS})), '[]') as text)"
_IN_WINDOW = """
    i.workflow = :workflow and i.id > :after and i.id <= :last and {tenant}
    and (i.status = 'running' or (i.updated_at >= :since and i.started_at < :until))
    """

_WINDOW_END = confined("""
    select id from {t}instances where id > :after and {tenant}
    order by id limit 1 offset (select cast(:size as bigint) - 1)
    """)
_WINDOW = confined(
    sqlite=f"""
    {_SQLITE} from (
        select stage, status from {{t}}tallies where label {{in labels}} and workflow = :workflow
        group by stage, status having sum(instances) <> 0
    ) as b cross join {{t}}instances as i where i.stage = b.stage and i.status = b.status and {_IN_WINDOW}
    """,
    postgresql=f"{_POSTGRES} from {{t}}instances as i where {_IN_WINDOW}",
)
_BY_ID = Query(
    sqlite=f"{_SQLITE} from {{t}}instances as i where id {{in ids}}",
    postgresql=f"{_POSTGRES} from {{t}}instances as i where id {{in ids}}",
)


async def window_end(transaction: Transaction, after: str, size: int) -> str:
    """The id that is so many instances further on, whatever their workflow."""
    return str(next(iter(await _WINDOW_END.column(transaction, after=after, size=size)), LAST_ID))


async def in_window(transaction: Transaction, workflow: str, period: Period, after: str, last: str) -> list[Trail]:
    """The instances in a range of ids that are running, or may have been in the period. They come in any order.

    An id never changes, so going through the ranges meets each instance once, however it moves meanwhile.
    """
    [text] = await _WINDOW.column(
        transaction,
        workflow=workflow,
        labels=labels_read(transaction.reach),
        after=after,
        last=last,
        **period._asdict(),
    )
    return _decode_trails(text)


async def by_id(transaction: Transaction, ids: list[str]) -> list[Trail]:
    [text] = await transaction.column(_BY_ID, ids=ids)
    return _decode_trails(text)


_WITHOUT_BULK = "from {t}instances as i where id {in ids} and not exists (select 1 from {t}bulk where instance = i.id)"
_FIELDS = Query(
    sqlite=f"""select group_concat('"' || id || '":' || fields) {_WITHOUT_BULK}""",
    postgresql=f"""select string_agg('"' || id || '":' || fields, ',') {_WITHOUT_BULK}""",
)


async def fields(transaction: Transaction, ids: list[str]) -> dict[str, Values]:
    """The fields of each instance, by its id. An instance with large fields is left out."""
    [members] = await transaction.column(_FIELDS, ids=ids)
    return dict(json.decode(f"{{{members}}}")) if members else {}


class Moves(NamedTuple):
    """The entries into stages of some instances, one instance after another."""

    paths: list[str]  # its id, and then a line for each move: a version and two stages, with tabs between them
    times: list[int]  # of its start, and of each move


# A migration carries a visit on, whatever the stage is now called, unless it ends the instance.
_ENTRIES = """
    select at,
        case when seq = 1 then '\n' || instance else version || '\t' || from_stage || '\t' || to_stage end as kind
    from {t}events where instance {in ids} and to_stage is not null
        and (cause <> 'migrate' or {json detail} ->> 'status' is not null)
    order by instance, seq
    """
_MOVES = Query(
    sqlite=f"select group_concat(kind, char(10)), group_concat(at) from ({_ENTRIES})",
    postgresql=f"select string_agg(kind, chr(10)), string_agg(cast(at as text), ',') from ({_ENTRIES}) as entries",
)


async def moves(transaction: Transaction, ids: list[str]) -> Moves:
    """A name is printable, so it holds no tab and no line break."""
    [(kinds, times)] = await transaction.query(_MOVES, ids=ids)
    return Moves(kinds[1:].split("\n\n"), _decode_times(f"[{times}]")) if kinds else Moves([], [])
