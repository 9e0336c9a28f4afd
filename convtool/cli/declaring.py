"""The means to declare options, and to hand several of them to a command as one typed value."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from convtool import grammar
from convtool.errors import ConvtoolError

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """The type of an option whose text one of the grammar's readers turns into a value."""

    def __init__(self, metavar: str, reader: grammar.Reader) -> None:
        self.name = metavar
        self.reader = reader

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.reader(value) if isinstance(value, str) else value
        except ConvtoolError as error:
            self.fail(str(error), param, ctx)


PATH = click.Path(readable=False)
COUNT = Parsed("N", grammar.whole)
SIZE = Parsed("N|HxW", grammar.size)
WINDOW = Parsed("N|HxW|global", grammar.window)
LEVEL = Parsed("mean|otsu|X", grammar.level)


def flag(*names: str, help: str) -> Decorator:
    """Declare an option that takes no value."""
    return click.option(*names, is_flag=True, help=help)


def stacked(*decorators: Decorator) -> Decorator:
    """Return one decorator that does what these do when they are written one above the other."""

    def decorate(callback: Callback) -> Callback:
        for decorator in reversed(decorators):
            callback = decorator(callback)
        return callback

    return decorate


def gathered(parameter: str, record: Callable[[], NamedTuple], *options: Decorator) -> Decorator:
    """Declare options that reach the command as the fields of one record, in the parameter of this name.

    Several such decorators may fill the same record, so a command can take any of its options, in any order.
    A field whose option the command does not take keeps its default.
    """

    def decorate(callback: Callback) -> Callback:
        @wraps(callback)  # This also carries over the options that are declared below these.
        def gather(**arguments: Any) -> Any:
            fields = {name: arguments.pop(name) for name in names}
            arguments[parameter] = arguments.get(parameter, record())._replace(**fields)
            return callback(**arguments)

        earlier = len(_declared_names(gather))
        decorated = stacked(*options)(gather)
        names = _declared_names(decorated)[earlier:]
        return decorated

    return decorate


def _declared_names(callback: Callback) -> list[str]:
    return [parameter.name for parameter in getattr(callback, "__click_params__", ())]


def first_typed(names: Collection[str]) -> str | None:
    """Return the long spelling of the first of these options that is on the command line, if any is."""
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in names and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            return parameter.opts[-1]
    return None
