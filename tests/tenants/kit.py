"""A workflow that uses everything that is kept for each tenant, and people of two tenants with the same ids."""

from stagework import ALL_TENANTS, Action, Activity, Actor, Effect, F, Field, File, Guard, Stage, Timeout, Workflow

ROLES = ["operator", "clerk"]
ACME, GLOBEX = Actor("admin", ROLES, tenant="acme"), Actor("admin", ROLES, tenant="globex")
STAFF, UNATTACHED = Actor("sam", ROLES, tenant=ALL_TENANTS), Actor("admin", ROLES)
RECORD = {"type": "contract", "id": "7"}
RECORDS = {"contract": {"7": {"title": "Lease"}, "8": {"title": "Loan"}}}


def fail(data):
    raise RuntimeError(data["note"])


def case_workflow(title=None):
    review = Activity("check", actions=[Action("tick", status="done", roles="clerk")])
    return Workflow(
        "case",
        title=title,
        fields=[
            Field("note", type=str, input=True, editable=True),
            Field("about", type="subject", types=["contract"], input=True),
            Field("scan", type=File, input=True),
        ],
        stages=[
            Stage(
                "open",
                roles="clerk",
                activities=[review],
                guards=[Guard("frozen", id_refs=F.about)],
                timers=[Timeout("late", after="30d", to="closed")],
                actions=[
                    Action("close", to="closed", undoable=True),
                    Action("break", to="failing"),
                    Action("queue", to="queued"),
                    Action("mail", effects=[Effect("letter")]),
                ],
            ),
            Stage("failing", run=fail, retry=1, on_success="closed"),
            Stage("queued", run=lambda data: None, on_success="closed"),
            Stage("closed"),
        ],
    )


case = case_workflow()
