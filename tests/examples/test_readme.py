"""What the README shows of its example is what the product gives."""

import re
from pathlib import Path

from stagework.diagrams import diagram
from stagework.verify import verify

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
SOURCE = re.search(r"^```python\n(.*?)^```$", README, re.M | re.S)[1]


def payment(source=SOURCE):
    names = {"__name__": __name__}
    exec(source, names)
    return names["payment"]


def test_the_diagram():
    assert (ROOT / "docs/images/payment.svg").read_text(encoding="utf-8") == diagram(payment().graph, "svg")


def test_the_story_and_its_remedy():
    shown = re.findall(r"^ +\d\. (.*)", README, re.M)
    assert shown == list(map(str, verify(payment()).broken["two-people"].steps))[:4]
    assert verify(payment(SOURCE.replace('"finance")]', '"finance", exclude=Var.acted.approve)]'))).verdict == "proved"
