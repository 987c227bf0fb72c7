import csv
import io
import json
from collections import Counter
from decimal import Decimal
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from stagework import Actor, Engine, F, Forbidden, InvalidInput
from stagework.cli.program import main
from tests.reports.kit import ANN, HOUR, MIA, OPS, claim, four_claims
from tests.web.clients import mounted

XES = "{http://www.xes-standard.org/}"


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [claim], clock=clock) as engine:
        yield engine


def exported(engine, format, **how):
    engine.export(file := io.StringIO(), claim, format=format, **how)
    return file.getvalue()


def test_both_logs_have_the_moves_of_the_report(make_engine, clock):
    engine = make_engine(claim)
    four_claims(engine, clock)
    rows = list(csv.DictReader(io.StringIO(exported(engine, "csv"))))
    assert [(row["stage"], row["actor"], row["seconds"] and float(row["seconds"]) / HOUR) for row in rows] == [
        *[("review", "ann", 1), ("paying", "mia", 2), ("paid", "cy", "")],
        *[("review", "", 6), ("rejected", "mia", ""), ("review", "", 4), ("review", "", "")],
    ]
    assert (rows[1]["time"], rows[1]["fields.team"]) == ("2030-01-01T01:00:00.000000+00:00", "a")
    traces = ElementTree.fromstring(exported(engine, "xes")).findall(f"{XES}trace")
    stages = [[one.get("value") for one in trace.findall(f"{XES}event/*[@key='concept:name']")] for trace in traces]
    assert Counter(move for some in stages for move in pairwise(some)) == engine.report(claim).moves


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", " =1", "a;=1", "a\n=1", "\uff1d1"])
def test_no_text_becomes_a_formula(engine, text):
    one = engine.start(claim, {"team": text, "amount": Decimal(-5)}, key=text, tenant=text)
    engine.fire(one, "approve", actor=Actor(text, roles=["manager"], tenant=text), reason=text)
    log = exported(engine, "csv")
    for separator in ",;\t":
        cells = {cell for row in csv.reader(io.StringIO(log, newline=""), delimiter=separator) for cell in row}
        assert {cell for cell in cells if cell.lstrip().startswith((*"=+-@", "\uff1d"))} <= {"-5"}
    row = list(csv.DictReader(io.StringIO(log, newline="")))[-1]
    assert (row["fields.team"].replace("'", ""), row["fields.amount"]) == (text, "-5")


def test_any_text_leaves_the_xml_well_formed(engine):
    engine.start(claim, {"team": '<a b="c">&\x01\n'})
    found = ElementTree.fromstring(exported(engine, "xes")).find(f"{XES}trace/*[@key='fields.team']")
    assert found.get("value") == '<a b="c">&\ufffd\n'


@pytest.mark.parametrize("format", ["csv", "xes", "jsonl"])
def test_a_log_is_of_the_selection_and_has_no_hidden_field(engine, clock, format):
    four_claims(engine, clock)
    assert "DE1" in exported(engine, format)
    assert "DE1" not in exported(engine, format, actor=OPS)
    assert "fields.iban" not in exported(engine, format, actor=OPS)
    assert engine.export(io.StringIO(), claim, format=format, since="5h") == 2
    assert engine.export(io.StringIO(), claim, format=format, where=F.team == "b") == 1
    with pytest.raises(Forbidden):
        exported(engine, format, actor=ANN)


def test_a_wrong_format_leaves_the_file_alone(engine, tmp_path):
    (path := tmp_path / "log").write_text("kept")
    with pytest.raises(InvalidInput, match="no format 'xls'"):
        engine.export(path, format="xls")
    assert path.read_text() == "kept"


def test_on_the_command_line(engine, clock, sqlite_url, capsys, tmp_path):
    four_claims(engine, clock)
    assert main(["report", "--db", sqlite_url, "--by", "team", "--since", "2030-01-01"]) == 0
    assert "4 started, 3 finished (1 aborted), 1 waiting now." in capsys.readouterr().out
    assert main(["report", "claim", "--db", sqlite_url, "--as", "ann", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["moves"][0] == {"from": "paying", "to": "paid", "count": 1}
    assert main(["export", "claim", "--db", sqlite_url, "-o", str(tmp_path / "log.xes")]) == 0
    assert (tmp_path / "log.xes").read_text() == exported(engine, "xes")


def test_over_http(engine, clock, sqlite_url):
    paid, *_ = four_claims(engine, clock)
    path = "/workflows/claim"
    with mounted(sqlite_url, clock, workflows=[claim]) as site:
        assert site.ops.get(f"{path}/report", by="team") == engine.report(claim, by="team").to_dict()
        assert site.ann.get(f"{path}/report")["started"] == 1
        assert [one["id"] for one in site.ops.get(f"{path}/report/instances", figure="met")["items"]] == [paid.id]
        assert site.ops.raw("GET", f"{path}/export?format=csv").text == exported(engine, "csv", actor=OPS)
        site.ann.get(f"{path}/export", 403, format="csv")
        site.ops.get(f"{path}/report", 422, since="never")


def test_an_end_that_was_undone_has_no_length(engine, clock):
    _, rejected, _, _ = four_claims(engine, clock)
    engine.undo(rejected.id, actor=MIA)
    engine.export(file := io.StringIO(), claim, format="csv")
    rows = [row for row in csv.DictReader(io.StringIO(file.getvalue())) if row["instance"] == rejected.id]
    assert [(row["stage"], row["seconds"]) for row in rows] == [("review", "21600.0"), ("rejected", ""), ("review", "")]
