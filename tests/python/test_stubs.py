"""The .pyi files have the names and arguments of the compiled modules.

mypy's stubtest cannot see pybind11's arguments, which are only in the docstrings.
"""

import ast
import enum
import importlib
import re
from pathlib import Path

import pytest

from exabragg import _native


def declared(body):
    """The nodes of a stub's module or class, by name. Overloads share one."""
    nodes = {}
    for node in body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.Assign(targets=[ast.Name(id=name)])
            ):
                nodes.setdefault(name, []).append(node)
    return nodes


def public(names):
    return {name for name in names if not name.startswith("_")}


def assert_same_arguments(node, signature):
    stub = [each.arg for each in node.args.posonlyargs + node.args.args + node.args.kwonlyargs]
    bound = re.findall(r"[( ](\w+): ", signature)
    assert len(stub) == len(bound), signature
    for ours, theirs in zip(stub, bound, strict=True):
        assert ours == theirs or re.fullmatch(r"arg\d+", theirs), signature
    assert len(node.args.defaults) + sum(map(bool, node.args.kw_defaults)) == signature.count(" = ")


def assert_describes(body, thing):
    nodes = declared(body)
    if isinstance(thing, enum.EnumType):
        values = {name: ast.literal_eval(node.value) for name, (node,) in nodes.items()}
        assert values == {member.name: member.value for member in thing}
        return
    assert public(nodes) == public(vars(thing)), thing
    for name in public(nodes) | nodes.keys() & {"__init__"}:
        node, member = nodes[name][0], getattr(thing, name)
        if isinstance(node, ast.ClassDef):
            assert_describes(node.body, member)
        elif isinstance(node, ast.FunctionDef) and not isinstance(member, property):
            signatures = re.findall(rf"^(?:\d\. )?({name}\((?!\*args).*)", member.__doc__, re.M)
            for overload, signature in zip(nodes[name], signatures, strict=True):
                assert_same_arguments(overload, signature)


@pytest.mark.parametrize("name", ["_io", "_model", "_render"])
def test_a_stub_matches_its_module(name):
    stub = Path(_native.__file__).with_name(f"{name}.pyi")
    module = importlib.import_module(f"exabragg._native.{name}")
    assert_describes(ast.parse(stub.read_text(encoding="utf-8")).body, module)
