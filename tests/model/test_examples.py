from decimal import Decimal

from examples import editorial, launch
from stagework import Actor
from tests.model.support import refusal
from tests.support.fronts import advance


def test_the_editorial_example_tells_its_story(url, capsys, monkeypatch):
    monkeypatch.setitem(editorial.ARTICLES, "42", dict(editorial.ARTICLES["42"]))
    editorial.main(url)
    denial, outcome = capsys.readouterr().out.splitlines()
    assert "does not let you update article '42'" in denial
    assert (outcome, editorial.ARTICLES["42"]["words"]) == ("Spring tides is published.", 900)


def test_an_article_that_is_sent_back_can_be_changed_again(local, monkeypatch):
    monkeypatch.setitem(editorial.ARTICLES, "7", {"words": 100, "sensitive": False})
    engine = local(editorial.editorial, documents={"article": editorial.ARTICLES})
    id = engine.start("editorial", {"article": 7}, actor=(wren := Actor("wren"))).id
    assert refusal(engine.fire, id, "submit", actor=wren) == "requirements-unmet"
    editorial.save(engine, "7", words=600)
    assert engine.fire(id, "submit", actor=wren).activities == {"edit": "active", "legal": "skipped"}
    assert refusal(editorial.save, engine, "7", words=700) == "guard-denied"
    assert engine.fire(id, "send-back", {"why": "Thin."}, actor=Actor("eda", roles=["editor"])).stage == "draft"
    editorial.save(engine, "7", words=700)


def test_the_launch_example_tells_its_story(url, capsys):
    launch.main(url)
    assert capsys.readouterr().out == "39.90 in DE is ready.\n5800 in JP is ready.\nThe launch is launched.\n"


def test_a_veto_or_the_deadline_cancels_the_launch_and_its_other_markets(local):
    engine = local(launch.launch)
    plan = launch.Launch("Kettle", [launch.Market(code, Decimal(1)) for code in ("de", "fr")])
    vetoed, late = engine.start_many("launch", [plan, plan])
    engine.run_due()
    engine.fire(engine.list(parent=vetoed)[0], "veto", actor=Actor("noor", roles=["lead"]))
    assert [engine.get(run).stage for run in (vetoed, late)] == ["cancelled", "preparing"]
    advance(engine, "30d")
    assert [one.status for one in engine.list("market")] == ["completed", "aborted", "aborted", "aborted"]
