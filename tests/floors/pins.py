"""Prints pip constraints that hold each dependency at its lower bound: `python -m tests.floors.pins`."""

import re
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
UNBOUNDED = ("stagework[", "tzdata;")  # our own extras, and data for Windows
NOT_IN_ALL = ("dev", "django", "mcp")  # the SDK needs more than our lower bounds of pydantic, anyio and uvicorn


def floors():
    """The lower bound of everything that `stagework[all]` installs, by name."""
    extras = [requirements for name, requirements in PROJECT["optional-dependencies"].items() if name not in NOT_IN_ALL]
    found = {}
    for requirements in [PROJECT["dependencies"], *extras]:
        for requirement in requirements:
            if not requirement.startswith(UNBOUNDED):
                bound = re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)
                assert bound, f"{requirement} needs a lower bound."
                found[bound[1]] = bound[2]
    return found


if __name__ == "__main__":
    for name, version in floors().items():
        print(f"{name}=={version}")
