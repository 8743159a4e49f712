"""Runs the manual: each page's python and sh blocks, in order, beside a copy of sample_data."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from napari_ulm.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)


def page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=page_id)
def test_the_blocks_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text()):
        lines = [
            shlex.split(x, comments=True)
            for x in code.replace("\\\n", " ").splitlines()
            if language == "sh"
        ]
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif all(line[:1] in ([], ["napari-ulm"]) for line in lines) and not re.search(
            "[*|>$]", code
        ):
            # In this process, which saves importing torch for every line.
            assert [main(line[1:]) for line in lines if line] == [0] * sum(map(bool, lines)), code
        else:
            subprocess.run(["bash", "-ec", code], check=True)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_has_help_and_a_line_in_the_reference(capsys):
    reference = (ROOT / "docs" / "cli.md").read_text()
    for command in COMMANDS:
        assert f"`{command}" in reference
        with pytest.raises(SystemExit, match="0"):
            main([*command.split(), "--help"])
        assert f"napari-ulm {command}" in capsys.readouterr().out


def test_every_public_name_loads_and_is_in_the_reference():
    import napari_ulm as ulm

    reference = (ROOT / "docs" / "api.md").read_text()
    for name in ulm.__all__:
        assert getattr(ulm, name) is not None
        assert f"`{name}" in reference


def test_the_sample_data_is_small():
    assert sum(f.stat().st_size for f in (ROOT / "sample_data").rglob("*") if f.is_file()) < 5e6
