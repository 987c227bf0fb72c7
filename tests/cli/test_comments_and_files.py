"""Giving and saving files, and commenting."""

from pathlib import Path

DOCUMENT = """
name: scans
fields:
  - {name: cover, type: file, input: true}
  - {name: pages, type: list, item: {type: file}, editable: true}
stages:
  - {name: open, actions: [{name: close, to: done}]}
  - {name: done}
"""


def test_a_file_is_given_by_its_path_and_saved_under_its_name(cli):
    Path("scans.yaml").write_text(DOCUMENT)
    Path("in").mkdir()
    for name in "a.pdf", "b.json":
        Path("in", name).write_bytes(b"\0" + name.encode())
    assert "@PATH" in cli("start scans.yaml cover=in/a.pdf", 2).err
    cli("start scans.yaml cover=@in/a.pdf --key k")
    pages = cli.json("edit k pages=@in/a.pdf,@in/b.json")["fields"]["pages"]
    assert "b.json (7 bytes)" in cli("show k").out
    cli("download k cover")
    cli("download k cover", 2)  # it would replace a file
    cli(f"download k {pages[1]['sha256']} -o copy")
    assert (Path("a.pdf").read_bytes(), Path("copy").read_bytes()) == (b"\0a.pdf", b"\0b.json")


def test_a_comment_is_text_whatever_it_looks_like(cli):
    Path("scans.yaml").write_text(DOCUMENT)
    cli("start scans.yaml --key k")
    assert "\x1b" not in cli("comment k 'x=1 \x1b[2J see loans.py' --as mia").out
    last = cli.json("show k")["history"][-1]
    assert (last["cause"], last["actor"]["id"], last["reason"]) == ("comment", "mia", "x=1 \x1b[2J see loans.py")
