import json
from pathlib import Path

import pytest

from stagework import Engine


@pytest.fixture
def three(cli):
    """Three loans in review, with the keys a, b and c."""
    cli("start loans.py --from -", stdin="\n".join(json.dumps({"key": key, "name": key}) for key in "abc").encode())
    cli("worker loans.py --once")


def test_actions_need_no_file_unless_they_run_code(cli, three):
    assert cli.json("fire a extend by=3")["fields"]["months"] == 15
    error = cli.json("fire a audit", 5)["error"]
    assert (error["code"], error["stage"]) == ("missing-code", "review")
    assert "name the FILE" in error["hint"]
    assert cli.json("fire loans.py a audit")["fields"]["months"] == 8
    assert "--as NAME --role ROLE" in cli("fire a approve", 5).err
    assert "review → granted" in cli("fire a approve --as mia --role clerk,manager --reason 'Fine.'").out
    assert cli.json("show a")["history"][-1]["reason"] == "Fine."
    assert cli.json("undo a --as mia --role manager")["stage"] == "review"


def test_each_kind_of_refusal_has_its_exit_code(cli, three):
    etag = cli.json("show a")["etag"]
    for _ in range(2):
        assert cli.json(f"fire a extend by=-12 --expect {etag} --idempotency-key once")["fields"]["months"] == 0
    lines = {
        "fire loans.py a audit": (1, "handler-failed"),
        "fire a": (2, "usage"),
        "fire a extend --bogus": (2, "usage"),
        "frie a show": (2, "usage"),
        "fire a extend by=x": (2, "invalid-input"),
        "fire nobody extend": (4, "not-found"),
        f"fire {'0' * 24} extend": (4, "not-found"),
        "fire a rejct": (5, "not-available"),
        f"fire a reject --expect {etag}": (6, "conflict"),
        "fire a reject --db loans.py": (7, None),
    }
    for line, (exit_code, code) in lines.items():
        assert cli.json(line, exit_code)["error"]["code"] == code or code is None
        assert "Traceback" not in cli(line, exit_code).err
    assert "120 // loan.months" in cli("fire loans.py a audit", 1).err


def test_edit(cli, three):
    cli("edit a tags=x,y reason=why")
    cli("edit a tags=z --append")
    assert "--system" in cli("edit a months=1", 5).err
    fields = cli.json("edit a months=1 reason= --system")["fields"]
    assert (fields["tags"], fields["months"], fields["reason"]) == (["x", "y", "z"], 1, None)
    assert "Nothing changed." in cli("edit a months=1 --system").out


def test_an_activity_s_field_is_read_by_its_type_without_naming_the_activity(cli):
    posts, slug = Path("posts.yaml"), "        fields: [{name: slug, type: string, editable: true}]\n"
    posts.write_text(posts.read_text().replace("name: write\n", f"name: write\n{slug}"))
    cli("start posts.yaml --key p")
    assert cli.json("edit p slug=2024")["activity_fields"] == {"write": {"slug": "2024"}}


def test_activities_effects_and_an_action_that_is_sent_early(cli):
    cli("start posts.yaml --key p")
    assert cli.json("send p rate rating=4 --ttl 1d")["stage"] == "draft"
    assert cli.json("fire p announce --activity publicise")["effects"][0]["name"] == "tweet"
    assert cli.json("complete-effect p tweet views=many", 2)["error"]["fields"].keys() == {"views"}
    result = cli.json("complete-effect p tweet views=12 --set title=2024")
    assert (result["effects"], result["fields"]["title"]) == ([], "2024")
    assert cli.json("reset-activity p publicise")["activities"] == {"write": "active", "publicise": "active"}
    cli("fire p announce")
    assert cli.json("reset-activity p publicise --to skipped")["activities"]["publicise"] == "skipped"
    assert cli.json("refresh p")["stage"] == "draft"
    result = cli.json("fire p submit")
    assert (result["stage"], result["fields"]["rating"]) == ("archived", 4)


def test_tasks_are_claimed_released_and_assigned(cli):
    cli("start posts.yaml --key p")

    def holders(user):
        return {task["activity"]: task["holder"] for task in cli.json(f"inbox {user}")}

    cli("claim p --activity write --as ann")
    assert (holders("ann"), holders("bob")) == ({"write": "ann", "publicise": None}, {"publicise": None})
    cli("assign p bob --activity write --as ann")
    assert "Write" in cli("inbox --as bob").out
    cli("fire p submit --as ann", 5)
    cli("release p --activity write --as bob")
    assert holders("ann") == {"write": None, "publicise": None}
    cli("inbox", 2)


def test_a_bulk_change_is_made_only_after_a_yes(cli, three):
    cli("fire c reject")
    assert "This would abort 2 instances" in cli("abort --workflow loans", 2).err
    assert "This will put in 'scoring' 2 instances" in cli("move scoring --stage review", 2, typed=[""]).err
    cli("abort a b", 2)
    cli("abort", 2)
    cli("abort a --stage review --yes", 2)
    assert "Did you mean 'review'?" in cli("abort -w loans --stage reveiw --yes", 4).err
    assert cli.json("list --status running --ids") == cli("list --stage review --ids").out.split() != []
    assert "Done for 2 of 2 instances." in cli("move scoring --stage review", typed=["y"]).out
    assert cli.stages() == {"a": "scoring", "b": "scoring", "c": "refused"}
    assert cli.json("abort --all -y --reason Closed")["done"] == 2
    assert cli.json("show b")["history"][-1]["reason"] == "Closed"
    assert "No instance passes" in cli("abort --all").out


def test_a_bulk_change_reports_each_refusal_and_changes_the_rest(cli, three):
    secured = cli.json("edit b secured=yes --system")["id"]
    report = cli.json("fire loans.py audit --stage review --yes", 1)
    assert (report["done"], [error["instance"] for error in report["errors"]]) == (2, [secured])
    assert [one["fields"]["months"] for one in cli.json("list")] == [10, 12, 10]
    assert cli.json("fire a c approve --as mia --role manager --yes")["done"] == 2
    assert cli.json("undo --stage granted --status completed --as mia --role manager --yes")["done"] == 2
    assert set(cli.stages().values()) == {"review"}


def test_what_changes_while_the_question_is_open_is_left_alone(cli, three, monkeypatch):
    def answer(*_):
        with Engine("stagework.db") as engine:
            engine.fire(engine.find("loans", "a"), "reject")
            engine.move(engine.find("loans", "d"), "review")
        return "yes"

    cli("start loans.py name=d --key d")
    monkeypatch.setattr("builtins.input", answer)
    assert "1 had moved on meanwhile" in cli("move granted --stage review", typed=[]).out
    assert cli.stages() == {"a": "refused", "b": "granted", "c": "granted", "d": "review"}


def test_incidents_are_seen_and_retried(cli, three):
    Path("outage").touch()
    cli("move a b scoring --yes")
    cli("worker loans.py --once")
    assert "the bureau is down" in cli("status").out
    assert cli.json("status --strict", 1)["incidents"][0]["count"] == 2
    assert cli("list --incident").out.count("incident") == 2
    assert "ConnectionError" in cli("show a").out
    assert cli.json("retry --code another --yes")["matched"] == 0
    assert cli.json("retry --workflow loans --yes")["matched"] == 2
    assert "no worker serves it" in cli("status --strict", 1).out
    Path("outage").unlink()
    cli("worker loans.py --once")
    assert cli.json("status --strict")["running"] == {"loans": {"review": 3}}


def test_a_field_with_validators_is_written_only_with_its_file(cli):
    source = Path("orders.py").read_text(encoding="utf-8")
    Path("orders.py").write_text(source.replace("count: int = 1", "count: int = Field(1, multiple_of=1)"), "utf-8")
    cli("start orders.py customer_name=Ada --key ada")
    error = cli.json("edit ada count=2 --system", 5)["error"]
    assert (error["code"], "FILE" in error["hint"]) == ("missing-code", True)
    assert cli.json("edit orders.py ada count=2 --system")["fields"]["count"] == 2
    assert cli.json("fire ada close")["stage"] == "done"
