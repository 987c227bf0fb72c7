"""Fail unless the built API reference describes every public name and every call of the engine."""

import re
import sys
from pathlib import Path

import stagework

page = Path("site/api.html").read_text(encoding="utf-8")
calls = [f"Engine.{name}" for name in dir(stagework.Engine) if not name.startswith("_")]
sections = dict(re.findall(r'<h\d id="stagework\.([\w.]+)"(.*?)(?=<h\d id=|\Z)', page, re.S))
if missing := [name for name in [*stagework.__all__, *calls] if "<p>" not in sections.get(name, "")]:
    sys.exit(f"The API reference has no docstring for: {', '.join(missing)}")
