from pathlib import Path

from stagework import Engine


def causes(result):
    return [(event["cause"], event["to_stage"]) for event in result["history"]]


def test_a_script_takes_an_instance_to_its_end(cli, url):
    steps = """--do 'extend by=6' --do "reject reason='Too long, too much'" """
    result = cli.json(f"run loans.py name=Ada amount=2000.10 {steps} --db '{url}'")
    assert (result["stage"], result["status"]) == ("refused", "completed")
    assert (result["fields"]["months"], result["fields"]["reason"]) == (18, "Too long, too much")
    assert causes(result) == [("start", "scoring"), ("success", "review"), ("action", None), ("action", "refused")]
    assert not Path("stagework.db").exists()


def test_without_a_terminal_it_stops_at_a_person_and_says_how_to_go_on(cli):
    out = cli("run loans.py name=Ada").out
    assert "scoring → review" in out
    assert "Timer 'expire' is due in 14 days" in out
    assert "needs the role manager" in out
    command = out.splitlines()[-1].removeprefix("To go on: stagework ")
    out = cli(command.replace("ACTION", "approve --as mia --role manager")).out
    assert "approve by mia" in out
    assert "Completed in granted" in out
    assert len(cli.json("list")) == 1


def test_a_near_timer_is_waited_for_in_real_time(cli):
    _, scored, cooled = cli.json("run loans.py name=Ada amount=5")["history"]
    assert (cooled["name"], cooled["to_stage"]) == ("cooled", "granted")
    assert cooled["at"] > scored["at"]


def test_wait_outlasts_a_person(cli):
    Path("brief.py").write_text(Path("loans.py").read_text().replace('"14d"', '"0.5s"'))
    assert cli.json("run brief.py name=Ada --wait")["history"][-1]["name"] == "expire"


def test_each_step_can_have_its_own_actor(cli):
    result = cli.json("run loans.py name=Ada --as ann --do waive --do 'waive --as=bob'")
    assert [event["actor"]["id"] for event in result["history"][-2:]] == ["ann", "bob"]
    assert result["stage"] == "granted"


def test_a_faulty_script_starts_nothing(cli):
    assert "Did you mean 'approve'?" in cli("run loans.py name=Ada --do aprove", 2).err
    assert "--do takes" in cli("run loans.py name=Ada --do 'reject too far'", 2).err
    assert cli.json("run loans.py", 2)["error"]["fields"].keys() == {"name"}
    assert not Path("stagework.db").exists()


def test_an_incident_is_shown_and_can_be_retried_at_the_prompt(cli):
    Path("outage").touch()
    result = cli("run loans.py name=Ada --key ada", 1)
    assert "scoring failed" in result.out
    assert 'raise ConnectionError("the bureau is down")' in result.out
    Path("outage").unlink()
    cli("run loans.py --key ada", typed=["r", "q"])
    assert cli.stages() == {"ada": "review"}


def test_the_prompt_asks_until_it_has_what_is_needed(cli):
    typed = ["", "Ada", "aprove", "extend", "", "six", "6", "1", "mia", "clerk", "approve", "mia", ""]
    result = cli("run loans.py", typed=typed)
    for words in ("This one is required.", "Did you mean 'approve'?", "not 'six'", "which 'mia' does not have"):
        assert words in result.err
    [instance] = cli.json("list")
    assert (instance["stage"], instance["fields"]["name"], instance["fields"]["months"]) == ("granted", "Ada", 18)


def test_the_prompt_edits_takes_votes_and_survives_the_users_own_code(cli):
    typed = ["audit", "edit", "a, b", "", "waive", "ann", "", "waive", "bob", ""]
    result = cli("run loans.py name=Ada months=0", typed=typed)
    assert "ZeroDivisionError" in result.err
    [instance] = cli.json("list")
    assert (instance["stage"], instance["fields"]["tags"]) == ("granted", ["a", "b"])


def test_a_choice_is_refused_if_the_instance_changed_while_the_prompt_was_open(cli, monkeypatch):
    answers = ["reject", "", "quit"]

    def answer():
        with Engine("stagework.db") as engine:
            engine.edit(engine.find("loans", "ada"), {"tags": ["changed"]})
        return answers.pop(0)

    monkeypatch.setattr("builtins.input", answer)
    assert "has changed since you read it" in cli("run loans.py name=Ada --key ada", typed=[]).err
    assert cli.stages() == {"ada": "review"}


def test_the_end_of_input_quits_and_keeps_the_instance(cli):
    assert "To go on: stagework run loans.py --resume" in cli("run loans.py name=Ada --key ada", typed=[]).out
    assert cli.stages() == {"ada": "review"}


def test_the_prompt_offers_the_actions_of_children(cli):
    Path("issue.yaml").write_text("""
        name: issue
        stages:
          - name: filling
            activities:
              - name: commission
                actions:
                  - {name: order, spawn: {definition: {name: posts}, forEach: "['a']"}, status: done}
            transitions: [{to: printed, when: "count($subworkflows[stage == 'live']) == 1"}]
          - name: printed
    """)
    cli("run posts.yaml issue.yaml", typed=["order", "submit", "announce"])
    assert [(one["workflow"], one["stage"]) for one in cli.json("list")] == [("issue", "printed"), ("posts", "live")]
