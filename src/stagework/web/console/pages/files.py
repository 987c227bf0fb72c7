"""Downloading one of a case's files."""

from starlette.responses import Response

from stagework.web.console.page_request import PageRequest
from stagework.web.downloads import Download


def download(page: PageRequest) -> Response:
    path = page.request.path_params
    return Download(*page.access.open_file(path["id"], path["file"]))
