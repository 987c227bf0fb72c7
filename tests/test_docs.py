"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import stagework

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"(<!-- not run -->\n+)?^```python\n(.*?)^```$", re.M | re.S)
NAMED_FILE = re.compile(r"^```\w+\n# (\S+\.(?:py|yaml))\n(.*?)^```$", re.M | re.S)
SESSION = re.compile(r"<!-- run -->\n+```console\n(.*?)^```$", re.M | re.S)


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=name_of)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    """A block headed `# name.py` is also saved under that name, for the page's later blocks and commands."""
    text = text_of(page)
    for name, content in NAMED_FILE.findall(text):
        (tmp_path / name).write_text(content, encoding="utf-8")
    blocks = [code for exempt, code in EXAMPLE.findall(text) if not exempt]
    for exempt, code in EXAMPLE.findall(text):
        if exempt:
            compile(code, page.name, "exec", flags=0x2000)  # at least it parses, with `await` allowed at the top
    (tmp_path / "page.py").write_text("\n\n".join(blocks), encoding="utf-8")
    commands = [f"{sys.executable} page.py"]
    commands += [line[2:] for session in SESSION.findall(text) for line in session.splitlines() if line[:2] == "$ "]
    script = "\n".join([f"PATH={Path(sys.executable).parent}:$PATH", *commands])
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", text_of(page), flags=re.M | re.S)
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.+)", text_of(target), re.M) if anchor and target.is_file() else []
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_no_command_is_cut_off_at_a_backslash():
    assert [page.name for page in PAGES if re.search(r"\\\n(\$ |```)", text_of(page))] == []


def test_the_manual_shows_every_public_name_and_call():
    manual = "".join(map(text_of, PAGES))
    calls = [name for name in dir(stagework.Engine) if not name.startswith("_")]
    assert calls == [name for name in dir(stagework.AsyncEngine) if not name.startswith("_")]
    assert [name for name in [*stagework.__all__, *calls] if not re.search(rf"[`.]{name}\b", manual)] == []


def test_the_navigation_and_the_index_list_every_page():
    pages = {page.name for page in ROOT.glob("docs/*.md")}
    assert set(re.findall(r": ([\w-]+\.md)$", text_of(ROOT / "mkdocs.yml"), re.M)) == pages
    assert set(re.findall(r"\]\(([\w-]+\.md)\)", text_of(ROOT / "docs/index.md"))) == pages - {"index.md"}
