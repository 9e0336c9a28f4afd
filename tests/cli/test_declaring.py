import inspect

import click
import pytest

from convtool.cli import model_source, options
from convtool.cli.commands import convtool
from convtool.cli.model_source import ModelSource
from convtool.cli.options import LoadingOptions


def test_a_command_takes_any_part_of_a_group():
    @click.command()
    @model_source.model
    @options.preparing
    @options.seed
    @model_source.labels
    def command(source, loading, seed):
        return source, loading, seed

    arguments = ["--labels", "names.txt", "--gray", "--resize", "8", "--model", "m.onnx", "--seed", "3"]
    assert command.main(arguments, standalone_mode=False) == (
        ModelSource(model="m.onnx", labels="names.txt"),
        LoadingOptions(gray=True, resize=(8, 8)),
        3,
    )
    names = "model divide_by gray invert resize fit resample bgr normalize seed labels"
    assert [parameter.name for parameter in command.params] == names.split()


@pytest.mark.parametrize("name", convtool.list_commands(None))
def test_every_parameter_of_a_command_is_named(name):
    command = convtool.get_command(None, name)
    for each in getattr(command, "commands", {name: command}).values():
        kinds = {parameter.kind for parameter in inspect.signature(each.callback).parameters.values()}
        assert inspect.Parameter.VAR_KEYWORD not in kinds
