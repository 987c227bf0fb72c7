"""What requests hold. Anything that is not declared here is refused, so no request can name an actor or a context."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from stagework.core.instance.state import Status, Values
from stagework.core.operations.comments import MAX_COMMENT
from stagework.core.search.where import MAX_REQUEST
from stagework.definition.graph import Scope
from stagework.engine.calls.starting import MAX_PRIORITY
from stagework.engine.match import Match, Typed
from stagework.engine.search.criteria import MAX_TEXT

MAX_PAGE = 500
MAX_BULK = 1_000

NO_NUL = r"^[^\u0000]*$"

Text = Annotated[str, Meta(extra_json_schema={"pattern": NO_NUL})]
Name = Annotated[Text, Meta(min_length=1, max_length=500)]
Reason = Annotated[Text, Meta(max_length=10_000, description="Goes into the history.")]
Duration = Annotated[Text, Meta(max_length=100, examples=["90 days"])]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE)]
Priority = Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY, description="The jobs of a higher one go first.")]
Where = Annotated[Text, Meta(max_length=MAX_REQUEST, examples=["$fields.amount > 1000"])]
Order = Annotated[Name, Meta(description="A field's name. With - before it, the greatest is first.")]
NEXT = Meta(description="The `next` of the page before.")
Key = Annotated[Name, Meta(description="A business key: it starts one instance only.")]


class Strict(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


# Query strings


class NoQuery(Strict):
    pass


class SearchQuery(Strict):
    where: Where | None = None
    text: Annotated[Text, Meta(max_length=MAX_TEXT, description="Words, or their beginnings.")] | None = None
    order_by: Order | None = None
    total: Annotated[bool, Meta(description="Whether to count the items on all the pages.")] = False


class ListQuery(SearchQuery):
    workflow: Name | None = None
    stage: Name | None = None
    status: Status | None = None
    incident: bool = False
    code: Name | None = None
    error_type: Name | None = None
    place: Name | None = None
    parent: Name | None = None
    subject_type: Name | None = None
    subject_id: Name | None = None
    newest_first: bool = False
    limit: Limit = 50
    after: Annotated[str, Meta(pattern="^([0-9a-f]{0,2048}_)?[0-9a-f]{24}$"), NEXT] | None = None


class MatchQuery(Strict):
    """Names an instance in the place of its id."""

    workflow: Annotated[Name, Meta(description="Of a match: the instance's workflow.")]
    field: Annotated[Name, Meta(description="Of a match: a unique field, or `key`.")]
    value: Annotated[Text, Meta(min_length=1, max_length=2_000, description="Of a match: that field's value.")]

    def as_match(self) -> Match:
        return Match(self.workflow, **{self.field: Typed(self.value)})


Ids = Annotated[list[Name | MatchQuery], Meta(max_length=MAX_BULK)]


class KeyQuery(Strict):
    key: Key


class TimeQuery(Strict):
    at: Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


class HistoryQuery(Strict):
    newest_first: bool = False
    limit: Limit = 100
    after: Annotated[int, Meta(ge=0, le=1 << 53), NEXT] = 0


class InboxQuery(SearchQuery):
    workflow: Name | None = None
    limit: Limit = 50
    after: Annotated[str, Meta(pattern="^-?[0-9a-f]{0,2048}_[0-9a-f]{0,24}$"), NEXT] | None = None


class CountsQuery(Strict):
    status: Status | None = None


class EraseQuery(Strict):
    reason: Reason | None = None


class WorkflowQuery(Strict):
    workflow: Name | None = None


# Bodies


class StartRow(Strict):
    data: Values = {}
    key: Key | None = None


class Start(StartRow):
    priority: Priority = 0


class StartAny(Start, kw_only=True):
    workflow: Name


class StartMany(Strict):
    instances: Annotated[list[StartRow], Meta(max_length=MAX_BULK)]
    priority: Priority = 0


class Reasoned(Strict):
    reason: Reason | None = None


class Overrule(Strict):
    """A call that overrules the workflow. It is refused without a reason, or with a blank one."""

    reason: Reason


class Abort(Overrule):
    """With `rollback` false, no step is undone, and a rollback that is under way is given up."""

    rollback: bool = True


class Erase(Strict):
    """The reason is needed, here or in the query string."""

    reason: Reason | None = None


class OnTask(Reasoned):
    activity: Name | None = None


class Fire(OnTask):
    params: Values = {}


class Send(Fire):
    ttl: Duration | None = None


class Edit(OnTask, kw_only=True):
    changes: Values
    mode: Literal["set", "append", "unset"] = "set"
    scope: Scope | None = None


class Comment(Strict):
    text: Annotated[Text, Meta(min_length=1, max_length=MAX_COMMENT)]


class Assign(OnTask, kw_only=True):
    to: Name


class Move(Overrule, kw_only=True):
    stage: Name


class Reset(Reasoned, kw_only=True):
    activity: Name
    to: Literal["active", "skipped"] = "active"


class EndEffect(Reasoned):
    status: Literal["done", "failed"] = "done"
    outputs: Values = {}
    changes: Values = {}


class OnMany(Reasoned, kw_only=True):
    instances: Ids


class FireMany(OnMany, kw_only=True):
    action: Name
    params: Values = {}
    activity: Name | None = None


class OverruleMany(Overrule, kw_only=True):
    instances: Ids


class AbortMany(OverruleMany, kw_only=True):
    rollback: bool = True


class MoveMany(OverruleMany, kw_only=True):
    stage: Name


class RetryIncidents(Reasoned):
    workflow: Name | None = None
    stage: Name | None = None
    code: Name | None = None
    error_type: Name | None = None
    place: Name | None = None


class Migrate(Reasoned):
    stages: dict[str, Name] = {}
    children: bool = False
    dry_run: bool = False
    downgrade: bool = False


class Prune(Strict):
    older_than: Duration
    workflow: Name | None = None
    dry_run: bool = False


class Record(Strict):
    type: Name
    id: Name


class RecordWrite(Record):
    action: Literal["create", "update", "delete", "publish", "unpublish"] = "update"
    before: Values | None = None
    after: Values | None = None
