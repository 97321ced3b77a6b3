"""A plugin uses only the core's public names, and the hooks that docs/plugins.md lists."""

import ast
import re

import pytest

from tests.support import ROOT

PLUGINS = [*sorted(ROOT.glob("plugins/onert_backend_*")), ROOT / "examples/file_backend"]
HOOKS = set(re.findall(r"`(_\w+)\(", (ROOT / "docs/plugins.md").read_text(encoding="utf-8")))
NAMED_TUPLE = {"_asdict", "_fields", "_replace"}


def trees_in(*folders):
    return [ast.parse(path.read_bytes()) for folder in folders for path in folder.rglob("*.py")]


def nodes_of(trees, kind):
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def private(names):
    return {name for name in names if re.fullmatch(r"_\w*[^_]", name)}


def defined(trees):
    """Return the private methods and attributes that these modules give their classes."""
    attributes = nodes_of(trees, ast.Attribute)
    names = [node.attr for node in attributes if isinstance(node.ctx, ast.Store)]
    for owner in nodes_of(trees, ast.ClassDef):
        for statement in owner.body:
            match statement:
                case (
                    ast.FunctionDef(name=name)
                    | ast.AnnAssign(target=ast.Name(id=name))
                    | ast.Assign(targets=[ast.Name(id=name)])
                ):
                    names.append(name)
    return private(names)


# What a plugin's classes inherit. Defining one of these again would replace the core's.
INHERITED = defined(trees_in(ROOT / "onert_backend/tensors", ROOT / "onert_backend/backend"))


def trespasses(trees):
    own = defined(trees)
    used = private(node.attr for node in nodes_of(trees, ast.Attribute))
    return ((used - own) | (own & INHERITED)) - HOOKS - NAMED_TUPLE


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda path: path.name)
def test_plugin_uses_no_private_name_of_the_core(plugin):
    trees = trees_in(plugin)
    assert trees
    assert trespasses(trees) == set()


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        ("def f(self): return self._claims", {"_claims"}),
        ("def f(self): self._plans = None", {"_plans"}),
        ("def _plan(self): ...", {"_plan"}),
        ("_backend: int", {"_backend"}),
        ("def f(self, plan): return plan._anything", {"_anything"}),
        ("def _allocate_apart(self): self._own = self._own", set()),
    ],
)
def test_reading_setting_and_overriding_are_all_noticed(member, expected):
    assert trespasses([ast.parse(f"class Mine(ob.MemoryManager):\n    {member}")]) == expected


def test_documented_hooks_exist_and_include_the_released_ones():
    released = """_read _write _free _allocate _wrap _fill _copy _convert _permute _accumulate
    _check_arena _bind _stored_size _update _batch"""
    assert set(released.split()) <= HOOKS <= INHERITED
