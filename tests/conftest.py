import importlib
import pkgutil

from hypothesis import HealthCheck, settings

import powerprior

# Hypothesis also draws constants from whichever of our modules are imported at the time. With all
# of them imported, a seeded test gets the same examples in any order of tests.
for module in pkgutil.walk_packages(powerprior.__path__, "powerprior."):
    if module.name != "powerprior.__main__":
        importlib.import_module(module.name)
powerprior.registry.registry().faults()  # loads every plugin

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "explore", settings.get_profile("seeded"), derandomize=False, max_examples=300
)
settings.load_profile("seeded")
