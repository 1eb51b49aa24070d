"""What `help()` shows: every public call has its arguments, its result and an example that runs.

A property, or a method with no arguments, needs only a sentence. What only a plugin's author calls
needs no example, and may take `Values`.
"""

import doctest
import functools
import inspect
import re
import sys

import pytest

import powerprior as pp
from powerprior import plugin, registry, testing
from powerprior.basics.content import Printable
from powerprior.distributions.base import Figures
from powerprior.fitting.joint import Discounts

# conftest.py has imported them all.
MODULES = [module for name, module in sorted(sys.modules.items()) if name.startswith("powerprior")]
EXAMPLES = [
    test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples
]


def exported(module):
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif (inspect.isclass(value) or inspect.isfunction(value)) and is_ours(value):
            yield from [value] * (not name.startswith("_"))


def is_ours(value):
    return value.__module__.startswith("powerprior.")


def descendants(cls):
    return [each for child in cls.__subclasses__() for each in (child, *descendants(child))]


FOR_USERS = list(exported(pp))
FOR_AUTHORS = [*exported(plugin), *exported(testing)]
#: Users get these back, and never build them.
RESULTS = [
    cls
    for cls in (*descendants(Printable), plugin.Distribution, Discounts, Figures)
    if is_ours(cls)
    and not issubclass(cls, pp.Design.__base__)
    and cls.__module__.split(".")[1] not in ("plans", "cli", "testing")
    and cls not in FOR_USERS
]


def members(cls):
    """Each public method and property, wherever in the package it is inherited from."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if name.startswith("_") or not is_ours(owner):
            continue
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        builds_a_result = isinstance(member, classmethod) and cls in RESULTS
        is_property = isinstance(member, property | functools.cached_property)
        if is_property or (is_method and not builds_a_result):
            yield name


def doc_of(cls, name):
    """An override with no docstring shows that of the method which it overrides."""
    found = (getattr(base, name) for base in cls.__mro__ if name in vars(base))
    return inspect.cleandoc(next((each.__doc__ for each in found if each.__doc__), ""))


def entries(doc, *titles):
    sections = re.findall(rf"^(?:{'|'.join(titles)}):\n((?: .*\n?)+)", doc, re.MULTILINE)
    return set(re.findall(r"^    \**(\w+):", "".join(sections), re.MULTILINE))


def parameters(call):
    """Those that a caller gives. A class's private field counts only if its help lists it."""
    try:
        found = inspect.signature(call).parameters
    except ValueError:  # an exception with no __init__ of its own
        return {}
    hidden = [f.alias for f in getattr(call, "__attrs_attrs__", ()) if f.name.startswith("_")]
    unlisted = {"self", *hidden} - entries(inspect.getdoc(call) or "", "Args")
    return {name: each for name, each in found.items() if name not in unlisted}


def type_of(call, parameter):
    """attrs leaves the type of a converted field out of the signature."""
    if parameter.annotation is not parameter.empty:
        return str(parameter.annotation)
    declared = (inspect.get_annotations(base) for base in getattr(call, "__mro__", ()))
    return next((str(each[parameter.name]) for each in declared if parameter.name in each), "Any")


def call_faults(call, doc, *, for_users):
    taken, named = parameters(call), entries(doc, "Args", "Attributes")
    yield from (f"does not explain {name}" for name in taken if name not in named)
    yield from (f"explains {name}, which it lacks" for name in entries(doc, "Args") - set(taken))
    gives = not inspect.isclass(call) and inspect.signature(call).return_annotation != "None"
    if gives and "\nReturns:\n" not in doc:
        yield "has no Returns"
    if for_users:
        # mkdocstrings shows a doctest as code only under the plural title.
        if "\nExamples:\n    >>> " not in doc:
            yield "has no Examples"
        for name, parameter in taken.items():
            if {"Any", "Values"} & set(type_of(call, parameter).split(" | ")):
                yield f"does not say what type {name} takes"


def faults(public):
    doc, for_users = inspect.cleandoc(public.__doc__ or ""), public in FOR_USERS + RESULTS
    if not doc:
        yield "it has no docstring"
    if public not in RESULTS:
        yield from (f"it {fault}" for fault in call_faults(public, doc, for_users=for_users))
    for name in members(public) if inspect.isclass(public) else ():
        member, doc = getattr(public, name), doc_of(public, name)
        if not doc:
            yield f"{name} has no docstring"
        elif callable(member) and parameters(member):
            yield from (f"{name} {each}" for each in call_faults(member, doc, for_users=for_users))


@pytest.mark.parametrize(
    "public", dict.fromkeys(FOR_USERS + RESULTS + FOR_AUTHORS), ids=lambda each: each.__name__
)
def test_help_is_complete(public):
    assert list(faults(public)) == []


def test_a_bare_call_is_caught():
    def bare(study: "str", n: "Any") -> "float":  # noqa: F821
        """A sentence.

        Args:
            study: Explained.
            size: Since renamed.
        """

    assert list(call_faults(bare, inspect.getdoc(bare), for_users=True)) == [
        "does not explain n",
        "explains size, which it lacks",
        "has no Returns",
        "has no Examples",
        "does not say what type n takes",
    ]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_runs(example, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    if "pp.register" in example.docstring:
        request.addfinalizer(registry.registry.cache_clear)
    example.globs = {"pp": pp, "__name__": "example"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(example).failed
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert failed == 0
