"""Starting one instance, or one for each row of a file."""

from typing import Annotated, Any

from stagework.cli import display, shapes
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.importing import Import
from stagework.cli.options import Context, Inline, Key, Option, WorkflowName, usage
from stagework.cli.rows import Spelling
from stagework.cli.session import Session
from stagework.cli.values import opened, parsed
from stagework.cli.who import Who
from stagework.store.ids import new_ids


@usage("FILE [WORKFLOW] [NAME=VALUE...]")
def start(
    session: Session,
    who: Who,
    spelling: Spelling,
    workflow: WorkflowName = None,
    key: Key = None,
    context: Context = None,
    priority: Annotated[int, Option(metavar="N", help="From -1000 to 1000. The jobs of a higher one go first.")] = 0,
    rows: Annotated[
        str | None,
        Option("--from", metavar="PATH", help="CSV, a JSON array or JSON Lines to start from; - reads the input."),
    ] = None,
    key_field: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help='With --from: the column or member that has each key. Default: "key", if no field is called that.',
        ),
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="For CSV: a column to leave out.")] = None,
    inline: Inline = False,
) -> ExitCode:
    """Without --inline, a worker runs the handlers. For example: stagework start hiring.py name=Ada --key ada

    With --from, bad rows are reported by number and the others start. If the rows have keys, it is safe to run again.
    """
    session.may_create = True
    chosen = session.workflow(session.named_workflow(workflow))
    values = parsed(session.values, shapes.of_fields(chosen.graph))
    options: dict[str, Any] = {"actor": who.actor(session), "context": parsed(context or (), {})}
    options["priority"] = priority
    if rows is not None:
        if key is not None:
            raise UsageError("With --from each row has its own key. Name its column or member with --key-field.")
        if inline:
            raise UsageError("--inline goes with one instance. After --from, run `stagework worker`.")
        with opened(rows, spelling.encoding) as file:
            return Import(session, chosen, values, key_field, options).run(file, spelling, ignore or [])
    if ignore or spelling != Spelling():
        raise UsageError("--ignore, --encoding, --decimal, --dates and --timezone go with --from. Add it.")
    if key_field is not None:
        raise UsageError("--key-field goes with --from. For one instance, give --key.")
    [mark] = new_ids(1)  # ids are ordered by time: a lower one was there before
    instance = session.engine.start(chosen, values, key=key, inline=inline, **options)
    session.terminal.result(instance.to_dict())
    if not session.terminal.as_json:
        display.print_title(session.terminal, instance)
        if instance.id < mark:
            session.terminal.say(("  This key has started an instance already.", "dim"))
        display.print_state(session, instance, session.engine.explain(instance))
    return ExitCode.OK
