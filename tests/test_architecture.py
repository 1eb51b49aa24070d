"""The rules of docs/architecture.md."""

import ast
import collections
import graphlib
import re
import subprocess
import sys
import tomllib

import pytest

import powerprior as pp
from support import ROOT

CORE = sorted((ROOT / "core" / "powerprior").rglob("*.py"))
PLUGINS = sorted((ROOT / "plugins").rglob("*.py"))

PACKAGE = ROOT / "core" / "powerprior"


def layers():
    """The first column of the manual's table, which lists the package from the bottom up."""
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    return re.findall(r"^\| `(\w+)(?:/|\.py)` \|", page, re.MULTILINE)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_manual_lists_the_directory():
    present = [path for path in PACKAGE.iterdir() if path.suffix == ".py" or path.is_dir()]
    assert sorted(layers()) == sorted({path.stem for path in present} - {"__pycache__"})


def test_imports_run_one_way():
    rank = {name: place for place, name in enumerate(layers())}
    for path in CORE:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, module, *_ in (f"{name}.".split(".") for name in imports(path)):
            assert not package.startswith("powerprior_"), path
            if package == "powerprior":
                assert rank[module] <= rank[own], f"{path} imports {module}"


def test_no_imports_run_in_a_circle():
    """Not even for type checking, or inside a function."""

    def name_of(path):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)

    modules = {name_of(path).removesuffix(".__init__"): path for path in CORE}
    graph = {
        own: {name if name in modules else name.rpartition(".")[0] for name in imports(path)}
        for own, path in modules.items()
    }
    graphlib.TopologicalSorter(graph).prepare()


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in CORE + PLUGINS)
    classes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    counts = collections.Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 1] == []


def test_tests_mirror_the_folders():
    folders = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert folders <= {*layers(), "plugins"}


def test_the_core_names_no_family():
    names = re.compile("|".join(f"[\"']{name}[\"']" for name in pp.models()))
    for path in CORE:
        code = re.sub(r"(?m)^ *(>>>|\.\.\.) .*", "", path.read_text("utf-8"))  # an example may
        assert not names.search(code), path


@pytest.mark.parametrize("path", PLUGINS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_plugin_uses_only_the_public_interface(path):
    for name in imports(path):
        package = name.split(".")[0]
        allowed = {path.parent.name, "attrs", "numpy", "scipy", *sys.stdlib_module_names}
        assert package in allowed or name.startswith("powerprior.plugin."), name


def test_every_package_is_in_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {path.parent for path in ROOT.glob("[cp]*/*/__init__.py")}
    listed = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert packages == {ROOT / name for name in listed}
    assert all((package / "py.typed").exists() for package in packages)


def test_a_first_fit_imports_nothing_slow():
    script = """
import sys, powerprior as pp
str(pp.fit("beta-binomial", historical={"events": 8, "n": 20}, current={"events": 4, "n": 10}))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    slow = {"scipy.stats", "scipy.optimize", "scipy.interpolate", "pandas", "matplotlib"}
    assert slow.isdisjoint(loaded)


def test_every_public_name_resolves_and_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in set(pp.__all__) - {"__version__"}:
        assert getattr(pp, name).__doc__
        assert f"::: powerprior.{name}\n" in reference
