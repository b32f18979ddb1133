"""The examples in docstrings, in the manual and in `examples/` run."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import treers

ROOT = Path(__file__).parent.parent


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(treers.__path__, "treers.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for link in re.findall(r"\]\((?!http)([^)#]+)", "".join(text.split("```")[::2])):
        assert (page.parent / link).exists()


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(path, capsys):
    runpy.run_path(path)
    assert capsys.readouterr().out


def test_quickstart(capsys):
    runpy.run_path(ROOT / "examples" / "quickstart.py")
    assert float(re.search(r"accuracy: ([\d.]+)", capsys.readouterr().out)[1]) > 0.9
