"""`report`: a result, its pictures and its check on one page."""

from __future__ import annotations

from pathlib import Path

from irl_opt.core.files import write_whole
from irl_opt.core.result import Result
from irl_opt.instance.instance import Instance
from irl_opt.present.blocks import Paragraph
from irl_opt.present.pages import report_page
from irl_opt.present.reading import check_arguments


def report(instance: Instance, result: Result, path: str | Path | None = None) -> str:
    """An HTML page that needs no other file and no network. A path saves it."""
    check_arguments("report", instance, result)
    page = report_page(instance, result, [Paragraph("This result carries no certificate.")], None)
    if path is not None:
        write_whole(path, page)
    return page
