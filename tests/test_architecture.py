"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import powerprior as pp

ROOT = Path(__file__).parent.parent
CORE = sorted((ROOT / "core" / "powerprior").rglob("*.py"))
PLUGINS = sorted((ROOT / "plugins").rglob("*.py"))

# A module imports only from its own layer and those above it in this list.
LAYERS = [
    "version errors arrays fields special panels text output example scales",
    "distributions likelihood hyper conversion",
    "quadrature",
    "discounts hookspecs builtin_rules registry plugin",
    "inputs tables belief borrowing conflict heterogeneity model_checks summary power_prior "
    "result_table",
    "convolution contrasts success tipping curvature information bayes_factors trial plan analysis",
    "readings assessment comparison comparison_table influence sensitivities planned_sensitivity",
    "design testing scaffold",
    "plots reports",
    "cli __main__ __init__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for path in CORE:
        own = path.relative_to(ROOT / "core" / "powerprior").parts[0].removesuffix(".py")
        for package, module, *_ in (f"{name}.".split(".") for name in imports(path)):
            assert not package.startswith("powerprior_"), path
            if package == "powerprior":
                assert RANK[module] <= RANK[own], f"{path} imports {module}"


def test_the_core_names_no_family():
    names = re.compile("|".join(f"[\"']{name}[\"']" for name in pp.models()))
    assert [path for path in CORE if names.search(path.read_text("utf-8"))] == []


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
