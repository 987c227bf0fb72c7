"""The OpenAPI document, and the API held to it."""

import os
import subprocess
import sys

import pytest

from tests.web.clients import mounted

# 412 is a refusal too, and Schemathesis does not know that our header signs in.
# Valid input may still be refused: a schema cannot say which stage an instance is in, or that text has no NUL.
SETTINGS = """
[checks]
positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "409", "412", "422"]
negative_data_rejection.expected-statuses = ["4xx"]
ignored_auth.enabled = false
[parameters]
"path.workflow" = "expense"
"path.id" = "{id}"
"query.timeout" = 0
"""


@pytest.fixture
def site(sqlite_url):
    with mounted(sqlite_url) as site:
        yield site


def test_each_workflows_inputs_and_actions_are_typed(site):
    document = site.ann.get("/openapi.json")

    def body(path):
        return document["paths"][f"/api/workflows/expense{path}"]["post"]["requestBody"]["content"]["application/json"]

    assert document["servers"] == [{"url": "/flows/v1"}]
    data = body("/instances")["schema"]["properties"]["data"]
    assert (list(data["properties"]), data["required"]) == (["what", "amount", "spent_on"], ["what", "amount"])
    assert (data["properties"]["what"]["type"], data["additionalProperties"]) == ("string", False)
    settled = body("/instances/{id}/actions/settled")["schema"]
    assert (settled["required"], settled["properties"]["params"]["required"]) == (["params"], ["fee"])
    assert body("/instances/{id}/actions/send%2Fback")["schema"]["properties"]["params"]["properties"] == {}
    names = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]
    assert len(set(names)) == len(names)


def test_schemathesis_finds_no_fault(site, tmp_path):
    claim = site.boss.fire(site.boss.start(), "submit")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(id=claim["id"]))
    base = str(site.http.base_url).rstrip("/")
    options = os.environ.get("STAGEWORK_TEST_SCHEMATHESIS", "--phases fuzzing --max-examples 3 --seed 1").split()
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{base}/api/openapi.json", "--url", base, *options]
    command += ["--header", "x-user: boss", "--generation-database", "none", "--exclude-method", "DELETE", "--no-color"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"})
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(site.boss.ids()) > 1  # it got as far as starting some
