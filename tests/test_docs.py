"""The examples in docstrings, in the manual and in `examples/` run."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import treers
import treers.dask

ROOT = Path(__file__).parent.parent
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (treers, treers.dask)
    for name in module.__all__
    if name != "__version__"
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_have_an_example_that_runs(name):
    """`test_docstrings` runs what the finder finds in each module."""
    public = PUBLIC[name]
    found = doctest.DocTestFinder().find(inspect.getmodule(public))
    (own,) = (each for each in found if each.name == f"{public.__module__}.{public.__name__}")
    assert any(not example.options.get(doctest.SKIP) for example in own.examples)


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_public_methods_and_properties_have_docstrings(name):
    bare = [
        f"{owner.__name__}.{member}"
        for owner in PUBLIC[name].__mro__
        for member, value in vars(owner).items()
        if owner.__module__.startswith("treers.") and not member.startswith("_")
        if hasattr(value, "__get__") and not value.__doc__
    ]
    assert not bare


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
