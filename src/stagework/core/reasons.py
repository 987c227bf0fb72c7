"""Every reason for a refusal, a wait or a note in the history. Adding one takes one entry here.

Codes and the names of parameters are public and are stored, so they do not change, and a parameter that is added
later goes in an optional part. The words may change. `wording.py` says how an entry is written.
"""

from stagework.core.wording import Refusal, Wording
from stagework.errors import (
    Conflict,
    Forbidden,
    GuardDenied,
    InvalidInput,
    NoMatchingRoute,
    NotAvailable,
    NotFound,
    Refused,
)

_MOVED_ON = "That is no longer possible: the case has moved on."
_CLAIMED = "{holder} has claimed this task."
_CLOSED = "This task is already {status}."
_NOT_NOW = "Not possible at present ({readings})."
_CHANGED = "This case changed while you had it open. Please look at it again."
_NO_UNDO = "That can no longer be undone."
_SENT_BEFORE = "You had already sent this form, and that first answer stands."
_AS_SOMEONE = "that is --as NAME --role ROLE"
_IN_ACTIVITY = "that is --activity NAME"

# Searches.

WHERE_INVALID = Refusal("where-invalid", InvalidInput, "`where` cannot be used. {fault}")
ORDER_INVALID = Refusal(
    "order-invalid",
    InvalidInput,
    "There is no field {field!r} with single values to order by. {hint}",
    console="The list cannot be sorted by “{field:title}”.",
)
SPLIT_INVALID = Refusal(
    "split-invalid",
    InvalidInput,
    "There is no field {field!r} with single values to split a report by. {hint}",
    console="The report cannot be split by “{field:title}”.",
)
TOO_MANY_GROUPS = Refusal(
    "too-many-groups",
    InvalidInput,
    "The field {field!r} has more than {most} values here. Split by another, or narrow the report.",
)
SEARCH_TOO_SLOW = Refusal(
    "search-too-slow",
    InvalidInput,
    "The search was stopped after {seconds} seconds. Narrow it, or have its fields declared with `indexed=True`.",
    error_code="search-too-slow",
    console="That search takes too long. Choose a workflow or a status, or add a word.",
)

# What a stage offers.

FINISHED = Refusal(
    "finished",
    NotAvailable,
    "The instance is already {status}; nothing more can be done.",
    error_code="finished",
    console="This case has already ended.",
)
ACTION_NOT_OFFERED = Refusal(
    "action-not-offered", NotAvailable, "This stage does not offer {action!r}. {hint}", console=_MOVED_ON
)
NO_ACTIONS = Refusal(
    "no-actions",
    NotAvailable,
    "This stage does not offer {action!r}. Its kind is {kind!r}, and it has no actions. "
    "Wait, or use `send`. If the task belongs to a branch or another child, act on that instance.",
    console=_MOVED_ON,
)
ROLLING_BACK = Refusal(
    "rolling-back",
    NotAvailable,
    "{action!r} is not offered while earlier steps are being undone. Wait, or use `send`.",
    console="Earlier steps are being undone. Try again when that has finished.",
)
ACTION_AMBIGUOUS = Refusal(
    "action-ambiguous",
    NotAvailable,
    "Activities {activities:list} each offer {action!r}. Say which, with `activity=`.",
    error_code="ambiguous",
    cli=_IN_ACTIVITY,
    console=_MOVED_ON,
)
ACTION_IS_TRIGGER = Refusal(
    "action-is-trigger",
    NotAvailable,
    "{action!r} is a trigger: it fires by itself when its condition holds.",
    console="That happens by itself, so nobody can choose it.",
)
ACTIVITY_UNKNOWN = Refusal(
    "activity-unknown", NotAvailable, "This stage has no activity {activity!r}. {hint}", console=_MOVED_ON
)
ACTIVITY_CLOSED = Refusal(
    "activity-closed",
    NotAvailable,
    "Activity {activity!r} is already {status}. Only `reset_activity` opens it again.",
    console=_CLOSED,
)
CODE_MISSING = Refusal(
    "code-missing",
    NotAvailable,
    "This process has no code for {place!r}. Give the engine the workflow that has it, or pass it in `handlers`.",
    error_code="missing-code",
    console="This server lacks the code for this step. Tell an operator.",
)
DATA_CLASS_MISSING = Refusal(
    "data-class-missing",
    NotAvailable,
    "Only the data class of {workflow!r} can check {names:list}, and this process lacks it. "
    "Give the engine the workflow.",
    error_code="missing-code",
    console="This server lacks the code that checks these values. Tell an operator.",
    cli="name the FILE that has the workflow",
)

# Who may act. `doing` is None for performing an action, and otherwise "Editing" or "Undoing".

ACTOR_NEEDED = Refusal(
    "actor-needed",
    Forbidden,
    "{action!r} needs to know who is acting. Pass `actor=Actor(id, roles=[…])`.",
    cli=_AS_SOMEONE,
)
ACTOR_WITH_ROLE_NEEDED = Refusal(
    "actor-with-role-needed",
    Forbidden,
    "<{doing} >{name!r} needs the role {roles:or}, so pass `actor=`.",
    cli=_AS_SOMEONE,
)
ROLE_NEEDED = Refusal(
    "role-needed",
    Forbidden,
    "<{doing} >{name!r} needs the role {roles:or}, which {actor!r} does not have.",
    console="Only someone with the role {roles:or_unquoted} can do this.",
)
OPERATOR_NEEDED = Refusal(
    "operator-needed",
    Forbidden,
    "{doing} needs the role {role!r}, which {actor!r} lacks.",
    console="Only someone with the role {role} can do this.",
)
START_NOT_ALLOWED = Refusal(
    "start-not-allowed", Forbidden, "{actor!r} may not start {workflow!r}.", console="You may not start “{title}”."
)
EXCLUDED = Refusal(
    "excluded",
    Forbidden,
    "{actor!r} is barred from {action!r} as {excluded}. Ask someone else.",
    console="You are involved in this case, so someone else must do this.",
)
EXCLUDED_UNSET = Refusal(
    "excluded-unset",
    Forbidden,
    "{action!r} bars {excluded}, which is unset, so nobody may. Set it first.",
    console="Nobody can do this until {excluded} is filled in.",
)

NOT_ASKED = Refusal(
    "not-asked",
    Forbidden,
    "{action!r} is not for {actor!r} to perform.< It is for {people:or}.>",
    console="This is for someone else to do.< It is with {people:or_unquoted}.>",
)
OUT_OF_TURN = Refusal(
    "out-of-turn",
    Forbidden,
    "People are asked about {action!r} one after another, and it is not your turn.< It is with {people:or}.>",
    console="It is not your turn.< It is with {people:or_unquoted}.>",
)
AMENDED_AGAIN = Refusal(
    "amended-again",
    Refused,
    "{action!r} would change {names:list} once more, so its votes could never be for the result. "
    "Make that change in a stage of its own, or leave the field out of the action's `covers`.",
    console="This would change again what the others have voted on.",
)
COUNTS_TWICE = Refusal(
    "counts-twice",
    Forbidden,
    "{person!r} already has a part in the votes on {action!r}, and nobody counts twice. Ask someone else.",
    console="Nobody can have a part in two of the votes, so someone else must do this.",
)
QUORUM_UNSET = Refusal(
    "quorum-unset",
    Forbidden,
    "The quorum of {action!r} is not a whole number above zero, so nobody may vote. Set what it reads first.",
    console="Nobody can vote until it is known how many votes are needed.",
)
NOBODY_CAN_ACT = Refusal(
    "nobody-can-act",
    Refused,
    "Nobody can perform {action!r} in {task!r}: {shortfall}. "
    "Assign the task, mend the fields, mend the directory and `retry`, or `move` the instance.",
    error_code="nobody-can-act",
    console="Nobody can do “{task}”. An operator can hand it to someone, or move the case on.",
)

# The directory.

PERSON_UNKNOWN = Refusal(
    "person-unknown",
    InvalidInput,
    "<{field}: >The directory does not know {person!r}. Give the id of someone who is in it.",
    console="Nobody goes by “{person}”. Choose a name from the list.",
)
NO_DIRECTORY = Wording(
    "no-directory",
    "This engine cannot look up the manager of {person!r}. Pass Engine(people=…).",
    cli="that is --people PATH, or a FILE that has such an Engine",
)
OTHER_TENANT = Refusal(
    "other-tenant",
    InvalidInput,
    "{person!r} belongs to another tenant. Name someone of this one.",
    console="{person} is not in this organisation. Choose someone who is.",
)
NOT_OWN_STAND_IN = Refusal(
    "not-own-stand-in",
    Forbidden,
    "{actor!r} cannot choose the stand-in of {person!r}. Only they or an operator can.",
    console="You can choose only your own stand-in.",
)

# Conditions. `readings` says what a condition read, as `variables.readings` gives it.

FILTER_UNMET = Refusal("filter-unmet", Forbidden, "{action!r} is not allowed now ({readings}).", console=_NOT_NOW)
REQUIREMENT_UNMET = Refusal(
    "requirement-unmet",
    Refused,
    "Requirement {requirement!r} is not met ({readings}).",
    error_code="requirements-unmet",
    console="“{requirement:title}” is not yet met ({readings}).",
)
START_REQUIREMENT_UNMET = Refusal(
    "start-requirement-unmet",
    Refused,
    "Workflow {workflow!r} cannot {doing}: requirement {requirement!r} is not met< ({readings})>.",
    error_code="requirements-unmet",
    console="It cannot {doing}, because “{requirement:title}” is not met< ({readings})>.",
    withheld=["readings"],  # they are about other instances
)
RULE_BROKEN = Refusal(
    "rule-broken",
    Refused,
    "Rule {rule!r} must hold in stage {stage!r}, and would not ({readings}).",
    error_code="rule-broken",
    console="That would break the rule “{rule:title}” ({readings}).",
)
WRITE_UNDECLARED = Refusal(
    "write-undeclared",
    Refused,
    "The handler at {place!r} changed {names:list}, which its `writes` does not list. List that, or leave it alone.",
    error_code="write-undeclared",
    console="The code for this step changed a value that it may not change. Tell an operator.",
)
RECORD_MISSING = Refusal(
    "record-missing",
    Refused,
    "The record in field {field!r} cannot be found. Restore it, or abort.",
    error_code="requirements-unmet",
    console="The record in “{field:title}” cannot be found. Tell an operator.",
)
CONDITION_READ = Wording("condition-read", "{readings}")  # of a transition, in an explanation
NO_ROUTE = Refusal(
    "no-route",
    NoMatchingRoute,
    "No route of {kind} {name!r} matches: {tried}. Add a last route without `when`.",
    console="No next stage fits these details (tried {tried}).",
)
VALUE_UNFIT = Refusal(
    "value-unfit",
    InvalidInput,
    "{fault}",
    withheld=["fault"],
    public="The value that was worked out for {field!r} does not fit it. An operator can see why.",
)
GUARDED = Refusal(
    "guarded",
    GuardDenied,
    "Guard {guard!r} of workflow {workflow!r} does not let you {write} {type} {id!r}. "
    "It is lifted when the instance leaves its stage.",
    console="That change is not allowed during this stage of “{workflow:title}” ({guard:title}).",
)

# Holding a task.

NO_OPEN_TASK = Refusal(
    "no-open-task", NotAvailable, "This stage has no open task. `explain` says what it waits for.", console=_MOVED_ON
)
TASK_AMBIGUOUS = Refusal(
    "task-ambiguous", NotAvailable, "Say which open task, with `activity=`. {hint}", console=_MOVED_ON, cli=_IN_ACTIVITY
)
TASK_IS_VOTE = Refusal(
    "task-is-vote",
    NotAvailable,
    "This task needs several people's votes, so one person cannot hold it. Vote with `fire`; "
    "someone whom it names can `assign` their own part.",
    console="This task needs several people's votes, so one person cannot hold it.",
)
CLAIMANT_NEEDED = Refusal(
    "claimant-needed", Forbidden, "A claim needs to know who is acting. Pass `actor=`.", cli=_AS_SOMEONE
)
TASK_HELD = Refusal(
    "task-held",
    Forbidden,
    "This task is held by {holder!r}. It must be released or assigned to you first.",
    console=_CLAIMED,
)
TASK_CLAIMED = Refusal(
    "task-claimed",
    Conflict,
    "{holder!r} has already claimed this task. It must be released or assigned to you first.",
    console=_CLAIMED,
)
NOT_HOLDER = Refusal(
    "not-holder", Forbidden, "This task is held by {holder!r}. Only they, or SYSTEM, can release it.", console=_CLAIMED
)

# Editing.

FIELD_NOT_EDITABLE = Refusal(
    "field-not-editable",
    Forbidden,
    "Field {field!r} is not editable. Declare it `editable`, or edit it with `actor=SYSTEM`.",
    console="“{field:title}” cannot be edited.",
    cli="that is --system",
)
FIELD_NOT_EDITABLE_NOW = Refusal(
    "field-not-editable-now", Forbidden, "Field {field!r} is not editable now ({readings}).", console=_NOT_NOW
)
FIELD_HIDDEN = Refusal(
    "field-hidden",
    Forbidden,
    "Field {field!r} is hidden from {actor!r}. Ask someone who sees it.",
    console="You cannot see “{field:title}”.",
)
FIELD_APPROVED = Refusal(
    "field-approved",
    Forbidden,
    "Field {field!r} is closed: {action!r} in stage {stage!r} approved its value. "
    "Send the instance back to that stage, or name the field in this stage's `editable`.",
    console="“{field:title}” has been approved, and can no longer be edited.",
)
FIELD_IN_BRANCH = Refusal(
    "field-in-branch",
    Forbidden,
    "Field {field!r} is closed: its value went to branch {branch!r} of stage {stage!r} for approval. "
    "Send the instance back to that stage, or name the field in this stage's `editable`.",
    console="“{field:title}” has been sent for approval, and can no longer be edited.",
)
CHANGED_SINCE_SENT = Refusal(
    "changed-since-sent",
    Conflict,
    "{action!r} was sent before a field that it covers changed. Decide again on the present values.",
    console="The details changed after this decision was sent, so it must be made again.",
)
FIELDS_CLOSED = Refusal(
    "fields-closed",
    NotAvailable,
    "Activity {activity!r} is already {status}, so its fields are closed.",
    console=_CLOSED,
)
INPUTS_MISSING = Refusal("inputs-missing", InvalidInput, "{faults}", cli="a value is written as NAME=VALUE")
ROW_INVALID = Refusal("row-invalid", InvalidInput, "rows[{row}]: {fault}")

# Messages and children.

NO_STAGE_OFFERS = Refusal(
    "no-stage-offers", NotAvailable, "No stage offers {action!r}< in an activity {activity!r}>. {hint}"
)
TOO_MANY_MESSAGES = Refusal(
    "too-many-messages",
    Refused,
    "{limit} messages are already waiting. Let the instance move on first, or give messages a `ttl`.",
    error_code="too-many-messages",
)
TOO_MANY_EFFECTS = Refusal(
    "too-many-effects",
    Refused,
    "An instance may have {limit} pending effects, with {megabytes} MiB of input. {effect!r} must wait for some.",
    error_code="too-many-effects",
    console="Too much of the work that earlier steps began is still waiting. Try again later, or tell an operator.",
)
TOO_MANY_COMPENSATIONS = Refusal(
    "too-many-compensations",
    Refused,
    "An instance may have {limit} steps to undo, with {megabytes} MiB of data, and {place!r} would pass that. "
    "Do repeated work in branches, each of which has a limit of its own.",
    error_code="too-many-compensations",
    console="This case has done more steps than it could undo. Tell an operator.",
)
SPAWN_FAILED = Refusal(
    "spawn-failed",
    Refused,
    "Cannot spawn {workflow!r}.< {fault}>",
    error_code="spawn-failed",
    withheld=["fault"],  # it may quote a row, which can come from the context or from a record
    console="The related case “{workflow:title}” could not be started.< {fault}>",
)
JOIN_FAILED = Refusal(
    "join-failed",
    Refused,
    "The join of stage {stage!r} can no longer hold: of {total:branch|branches}, {completed} completed and {aborted} "
    "did not<, and it needs {needed}>< ({readings})>. `retry` starts those that did not complete again. Otherwise move "
    "or abort the instance; `on_error` routes such cases.",
    error_code="join-failed",
    console="Too few of its parallel parts can still be completed.",
)
OUTPUT_MISSING = Refusal(
    "output-missing",
    Refused,
    "Branch {branch!r} ended in version {version} of its workflow, which has no field {field!r} to give as an output. "
    "Migrate the instance to a version without that output, or move it.",
    error_code="output-missing",
    console="The part “{branch:title}” ended without “{field:title}”. Tell an operator.",
)

# Repairs.

NOTHING_TO_UNDO = Refusal(
    "nothing-to-undo",
    NotAvailable,
    "There is nothing to undo. The latest move was not made by an undoable action, or later work has begun. "
    "`move` can still repair it.",
    error_code="not-undoable",
    console=_NO_UNDO,
)
UNDO_EXPIRED = Refusal(
    "undo-expired",
    NotAvailable,
    "The time for undoing {action!r} has passed.",
    error_code="not-undoable",
    console="The time for undoing that has passed.",
)
UNDO_OVERTAKEN = Refusal(
    "undo-overtaken",
    NotAvailable,
    "{action!r} cannot be undone: later work has begun.",
    error_code="not-undoable",
    console=_NO_UNDO,
)
ACTIVITY_ACTIVE = Refusal(
    "activity-active",
    NotAvailable,
    "Activity {activity!r} is still active, so there is nothing to reset. Use its actions.",
    console="This task is still open, so there is nothing to reset.",
)
STAGE_REMOVED = Refusal(
    "stage-removed",
    NotAvailable,
    "The new version has no stage {stage!r}. "
    "Map it with `stages={{{stage!r}: …}}`, or give its successor `was={stage!r}`.",
    error_code="stranded",
    cli="that is --stage OLD=NEW",
    console="The new version has no stage “{stage:title}”. Choose where its cases go.",
)
MIGRATION_ROLLING_BACK = Refusal(
    "migration-rolling-back",
    Conflict,
    "Its steps are being undone. Migrate again when that has finished.",
    error_code="rolling-back",
)
EFFECT_REMOVED = Refusal(
    "effect-removed",
    NotAvailable,
    "Effect {effect!r} is pending, and the new version does not have it. Let it finish first.",
    error_code="stranded",
    console="“{effect:title}” has not finished, and the new version does not have it. Let it finish first.",
)
MIGRATION_STALLS = Refusal(
    "migration-stalls", NotAvailable, "The new version would stall it at once.< {incident}>", withheld=["incident"]
)
REASON_NEEDED = Refusal(
    "reason-needed",
    InvalidInput,
    "`{call}` overrules the workflow, so it needs a `reason`. Say why, for whoever reads the history.",
    console="Say why, for whoever reads the history.",
)
INCIDENT_MENDED = Refusal("incident-mended", NotAvailable, "The incident has been mended since it was listed.")

# Calls that come late, or twice.

STALE = Refusal(
    "stale",
    Conflict,
    "The instance has changed since you read it<: {changes}>. Read it again, and decide on what it is now.",
    console=_CHANGED,
)
ETAG_UNKNOWN = Refusal(
    "etag-unknown",
    Conflict,
    "The etag {etag!r} is not one of this instance. Read it again, and decide on what it is now.",
    console=_CHANGED,
)
KEY_REUSED = Refusal(
    "key-reused",
    Conflict,
    "The idempotency key {key!r} was used for another call. Use a new one.",
    error_code="key-conflict",
    console=_SENT_BEFORE,
)
KEY_INPUT_DIFFERS = Refusal(
    "key-input-differs",
    Conflict,
    "The key {key!r} started an instance with a different {differing:list_unquoted}. "
    "Repeat its input, or use a new key.",
    error_code="key-conflict",
    console=_SENT_BEFORE,
)
KEY_BEING_ERASED = Refusal(
    "key-being-erased",
    Conflict,
    "An instance with this key is being erased. Try again.",
    console="The case that this form started is being erased. Try again in a moment.",
)
NOT_WAITING = Wording("not-waiting", "This is not waiting for you now. Someone else may have taken it or decided it.")
KEY_AMBIGUOUS = Refusal(
    "key-ambiguous",
    Conflict,
    "Several tenants have an instance with the key {key!r}. Say which, with `engine.tenant(name)`.",
    cli="that is --tenant NAME",
)
KEY_TAKEN = Refusal(
    "key-taken",
    Conflict,
    "Someone else has used that key. Use a new one.",
    error_code="key-conflict",
    console="This form has been used before.",
)

# Comments and files.

COMMENT_UNFIT = Refusal(
    "comment-unfit", InvalidInput, "A comment is text that is not blank, of at most {limit} characters."
)
FILE_NOT_HELD = Refusal(
    "file-not-held",
    InvalidInput,
    "The file {name!r} came without its content, and is not one of this instance's. Give the content.",
    error_code="invalid-value",
    console="The file “{name}” did not arrive. Choose it again.",
)
FILE_NOT_FOUND = Refusal("file-not-found", NotFound, "The instance has no such file.")
NO_FILE_IN_FIELD = Refusal("no-file-in-field", NotFound, "The instance has no file in a field {field!r}. {hint}")

# Unique fields, and `Match`. None of these quotes a value, which may be hidden from whoever reads it.

VALUE_TAKEN = Refusal(
    "value-taken",
    Conflict,
    "Another instance<, {holder},> has that value in the unique field {field!r}. Use another, or change it there.",
    error_code="unique-conflict",
    withheld=["holder"],
    console="Another case already has that “{field:title}”.",
)
INSTANCE_UNKNOWN = Refusal(
    "instance-unknown",
    NotFound,
    "No instance has the id {id!r}. `list` shows the ids, and `find` looks one up by its key.",
)
NO_MATCH = Refusal("no-match", NotFound, "No instance of {workflow!r} has that {field}.")
MATCH_AMBIGUOUS = Refusal(
    "match-ambiguous",
    Conflict,
    "Several tenants have an instance with that {field}. Say which, with `engine.tenant(name)`.",
    cli="that is --tenant NAME",
)
TENANT_NEEDED = Refusal(
    "tenant-needed",
    InvalidInput,
    "No instance of {workflow!r} matches yet, and a message can wait for only one tenant's. "
    "Say which, with `engine.tenant(name)`, or `engine.tenant(None)` for none.",
    cli="that is --tenant NAME",
)
TOO_MANY_UNMATCHED = Refusal(
    "too-many-unmatched",
    Refused,
    "{limit} messages are already waiting for an instance of {workflow!r} to match. "
    "Check what their senders match by, or give them a shorter `ttl`.",
    error_code="too-many-messages",
)

# The application's records.

NO_LOADER = Wording(
    "no-loader",
    "This engine cannot read records of type {type!r}. Pass Engine(documents={{{type!r}: load}}).< {hint}>",
    cli="name a FILE that has such an Engine",
)

# What stands in for an exception's text, which only operators may read.

STEP_FAILED = Wording("step-failed", "A step failed. An operator can see why.")

HIDDEN_VALUE_UNFIT = Wording("hidden-value-unfit", "The details do not fit, for a reason that involves a hidden field.")

# What an instance waits for. Each follows the words "Waiting for".

_AN_OPERATOR = "an operator, since a step failed."

WAIT_WORKER = Wording("worker", "a worker to run {place!r}< at {at:time}>< (attempt {attempt})>.")
WAIT_RATE = Wording(
    "rate-limit", "the limit {limit!r} of {rate}< for each {per}> to let {place!r} run. It is used up until {at:time}."
)
WAIT_CONCURRENCY = Wording(
    "concurrency-limit",
    "the limit {limit!r} of {concurrency} at once< for each {per}> to let {place!r} run. It is full.",
)
WAIT_LIMIT = Wording("limit", "its turn under the limit {limit!r} to run {place!r}. The limit has room now.")
WAIT_CODE = Wording(
    "worker-with-code",
    "a worker that has the code for {place!r}. This process does not have it.",
    console="a worker that has the code for {place!r}.",
)
WAIT_EFFECT = Wording(
    "effect",
    "a worker that has the code for {place!r}, or `complete_effect`. This process does not have it.",
    console="a worker that has the code for {place!r}, or `complete_effect`.",
)
WAIT_RETRY = Wording("retry", "`retry`, since {place!r} failed with {error}", withheld=["error"], public=_AN_OPERATOR)
WAIT_INCIDENT = Wording("incident", "someone to mend an incident: {error}", withheld=["error"], public=_AN_OPERATOR)
WAIT_LATE = Wording("late-step", "the outcome of {place!r}, which was running when its job was withdrawn.")
WAIT_ROLLBACK = Wording(
    "rollback",
    "earlier steps to be undone<, at present in instance {instance}>.",
    console="earlier steps to be undone.",
)
WAIT_RECORD = Wording("record", "the record in field {field!r}, which cannot be found.")
WAIT_TASK = Wording("task", "{who} to act on {title!r}.")
WAIT_CHILDREN = Wording("children", "{count:running child|running children}.")
WAIT_BRANCHES = Wording(
    "branches", "its branches {names:list}: {completed} of {total} completed<, and {needed} must>< ({readings})>."
)
WAIT_CONDITION = Wording("condition", "a condition, to go to {to!r} ({readings}).")
WAIT_TIMER = Wording("timer", "{at:time}, when {timer!r} moves it to {to!r}.")
WAIT_ESCALATION = Wording("escalation", "{at:time}, when {timer!r} hands it to someone else.")
WAIT_TIME = Wording("time", "<{at:time}, >when its conditions are read again.")

# Notes on events.

VOTE_COUNTED = Wording("vote-counted", "{votes} of {quorum} votes.")
VOTE_AMENDED = Wording(
    "vote-amended",
    "The action changed {names:list}, so the others are asked again.",
    console="That changed {names:titles}, so the others are asked again.",
)
VOTES_DROPPED = Wording("votes-dropped", "The votes so far were dropped, because a field changed.")
HOLD_LAPSED = Wording("hold-lapsed", "The task was taken back, because it now names or bars other people.")
NOT_ESCALATED = Wording(
    "not-escalated",
    "The task stays where it is, since there is nobody to whom it can go.< {to!r} cannot take it.>< {refusal}>",
    withheld=["refusal"],
    console="The task stays where it is, since there is nobody to whom it can go.< {to} cannot take it.>< {refusal}>",
)
SPAWNED = Wording(
    "spawned",
    "Spawned {started} and adopted {adopted} of {workflow!r}.",
    console="It started {started:related case|related cases}.",
)
BRANCH_OPENED = Wording(
    "branch-opened",
    "{count:instance|instances} of {workflow!r}<, {at_once} at a time>.",
    console="It has {count:part|parts}<, {at_once} at a time>.",
)
QUERY_LEFT_OUT = Wording(
    "query-left-out",
    "A query's result was left out.< {fault}>",
    withheld=["fault"],
    console="A detail could not be filled in, and was left empty.< {fault}>",
)
PARENT_ABORTED = Wording(
    "parent-aborted", "Its parent was aborted.", console="It was stopped because the case that started it was."
)
PARENT_MOVED_ON = Wording(
    "parent-moved-on",
    "Its parent left the stage that started it.",
    console="It was stopped because the case that started it has moved on.",
)
RESULT_LATE = Wording(
    "result-late",
    "The result came after the job had ended, or had passed to another worker.",
    console="The step's result came too late, and was not used.",
)
RESULT_KEPT = Wording(
    "result-kept",
    "The result came too late to be used. A rollback undoes the step.",
    console="The step's result came too late to be used. It is undone if the earlier steps are.",
)
NOT_UNDONE = Wording(
    "not-undone",
    "These steps were left as they are: {places:list}.",
    console="These steps were not undone: {places:titles}.",
)
MIGRATED = Wording("migrated", "From version {version}.")
