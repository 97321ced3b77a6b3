"""The cases of a conformance test, declared so that they can run with or without pytest."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

Test = TypeVar("Test", bound=Callable[..., None])


class Parameter(NamedTuple):
    """An argument of a test, with its values and their names, if they need any."""

    name: str
    values: list[Any]
    ids: list[str] | None


def each(name: str, values: Iterable[Any]) -> Callable[[Test], Test]:
    """Run a test with each value of an argument. A mapping gives the values by their names.

    The quick check takes only the first, so put first what most models use.
    """
    if isinstance(values, Mapping):
        parameter = Parameter(name, list(values.values()), list(values))
    else:
        parameter = Parameter(name, list(values), None)

    def declare(test: Test) -> Test:
        vars(test)["parameters"] = (*parameters_of(test), parameter)
        return test

    return declare


def parameters_of(test: Callable[..., None]) -> tuple[Parameter, ...]:
    return getattr(test, "parameters", ())


class Suite:
    """A class of tests, which hands pytest their cases."""

    def pytest_generate_tests(self, metafunc: Any) -> None:
        for name, values, ids in parameters_of(metafunc.function):
            metafunc.parametrize(name, values, ids=ids)
