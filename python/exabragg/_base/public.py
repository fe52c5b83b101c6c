"""Gives public classes and functions the names under which users know them."""

from typing import Any


def publish(package: dict[str, Any]) -> None:
    """Makes pickles and messages name the package, for each class and function in its `__all__`.

    Args:
        package: The `globals()` of a public package.
    """
    for name in package["__all__"]:
        if callable(package[name]):
            package[name].__module__ = package["__name__"]
