"""Run the examples in the README and the manual, each page in a scratch folder of its own.

Python blocks share a page's namespace. Shell lines that start with `irl-opt` or `python models/`
must exit 0, unless they end in `# exits N`. A block with `title="name"` is saved under that name.
Each line of a text block must be among those that the last commands printed; `...` is anything.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import irl_opt

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*?) -->\n+)?```(\w*)([^\n]*)\n(.*?)^```", re.M | re.S)


def run_shell_lines(text):
    """Returns all that they printed."""
    printed = ""
    for line in text.replace("\\\n", " ").splitlines():
        if not line.startswith(("irl-opt ", "python models/")):
            continue
        program, *arguments = shlex.split(line, comments=True)
        command = [sys.executable, *(["-m", "irl_opt"] * (program == "irl-opt")), *arguments]
        stated = re.search(r"# exits (\d)", line)
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        assert finished.returncode == (int(stated[1]) if stated else 0), (line, finished.stderr)
        printed += finished.stdout + finished.stderr
    return printed


def check_shown(shown, printed):
    for line in shown.splitlines():
        pattern = r"\s+".join(".+" if word == "..." else re.escape(word) for word in line.split())
        assert re.search(pattern, printed), (line, printed)


def run_page(page, folder, with_data):
    for name in "instances", "models":
        shutil.copytree(ROOT / name, folder / name)
    namespace, printed = {"__name__": "__main__"}, None
    for remark, language, attributes, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if remark.startswith("not run") or (remark == "needs data" and not with_data):
            continue
        if title := re.search(r'title="(.+?)"', attributes):
            (folder / title[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "sh":
            printed = run_shell_lines(text)
        elif language == "text" and printed is not None:
            check_shown(text, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if "PYTHONPATH" in os.environ:  # so that a relative one survives the change of folder
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    absence = None
    if "<!-- needs data -->" in page.read_text(encoding="utf-8"):
        try:
            (tmp_path / "data").symlink_to(request.getfixturevalue("data"))
        except pytest.skip.Exception as skip:
            absence = skip
    run_page(page, tmp_path, with_data=absence is None)
    if absence:
        raise absence


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_at_the_top_level():
    reference = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    for name in irl_opt.__all__:
        assert getattr(irl_opt, name) and re.search(rf"`{name}\b", reference), name
