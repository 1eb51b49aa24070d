"""Makes a distribution visible to one test, as an installer would."""

import importlib
import sys

import pytest

from powerprior.registry import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    site, modules = tmp_path / "site", []
    site.mkdir()
    monkeypatch.syspath_prepend(site)

    def install(name, source=None, *, module=None, entry=None):
        module = module or f"plugin_{name}"
        if source is not None:
            (site / f"{module}.py").write_text(source)
        info = site / f"{module}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[powerprior]\n{entry or name} = {module}\n")
        modules.append(module)
        importlib.invalidate_caches()
        importlib.metadata.MetadataPathFinder().invalidate_caches()
        registry.cache_clear()

    yield install
    registry.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)
