"""`manage.py stagework COMMAND`: the command line, on the project's engine."""

import argparse
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from stagework.cli.program import main

PROJECT = "stagework.integrations.django.project:get_engine"


class Command(BaseCommand):
    help = "Runs a Stagework command, such as worker, upgrade, status or migrate. With none, it lists them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND ...")

    def handle(self, *arguments: str, **options: Any) -> None:
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)  # it has read these, wherever they stand
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        words = djangos.parse_known_args(arguments)[1]
        before, os.environ["STAGEWORK_FILE"] = os.environ.get("STAGEWORK_FILE"), PROJECT
        try:
            with redirect_stdout(self.stdout._out), redirect_stderr(self.stderr._out):
                code = main(["db", *words] if words[:1] == ["upgrade"] else words)
        finally:
            del os.environ["STAGEWORK_FILE"]
            os.environ.update({"STAGEWORK_FILE": before} if before else {})
        if code:
            raise SystemExit(code)
