"""Find and run a command, and report any error as one line and an exit status."""

import os
import sys
from importlib import import_module

import click

from convtool.cli.messages import BAD_USAGE, FAILED, InputFailed, complain
from convtool.errors import ConvtoolError, describe, unknown
from convtool.terms import RELEASE

COMPLETION_VARIABLE = "_CONVTOOL_COMPLETE"
NAMES = [
    "filter",
    "apply",
    "pool",
    "threshold",
    "convert",
    "run",
    "heatmap",
    "train",
    "evaluate",
    "export",
    "summary",
    "explain",
    "bank",
]


class Commands(click.Group):
    """Imports each command only when it is asked for, so that none slows the start of another."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in NAMES:
            if ctx.resilient_parsing:  # Completion must not raise errors.
                return None
            raise unknown("command", cmd_name, NAMES)
        command: click.Command = import_module(f"convtool.cli.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(RELEASE, "--version", message="convtool %(version)s")
def convtool() -> None:
    """Do to images what a convolutional layer does.

    \b
    Examples:
      convtool filter cat.png --filters 2 --size 9
      convtool apply cat.jpg -k gaussian:3 -o soft.jpg
      convtool filter photos/ -k gabor -o maps/
      convtool run digit.png --model digits.keras --figure
    """


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Expand arguments as a Unix shell would. Only `*` and `?` count, since `[1,2]` may be a kernel."""
    from glob import glob

    expanded = []
    for argument in map(os.path.expanduser, arguments):
        is_pattern = "*" in argument or "?" in argument
        matches = glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []
        expanded += sorted(matches) or [argument]
    return expanded


def run_command(arguments: list[str]) -> int:
    """Run a command line, and return its exit status.

    This stands in for click's `main`, which would turn a closed pipe into status 1.
    """
    try:
        if instruction := os.environ.get(COMPLETION_VARIABLE):
            from click.shell_completion import shell_complete

            return shell_complete(convtool, {}, "convtool", COMPLETION_VARIABLE, instruction)
        if sys.platform == "win32":
            arguments = expand_wildcards(arguments)
        with convtool.make_context("convtool", arguments) as context:
            status = convtool.invoke(context)
        sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        complain(" ".join(error.format_message().split()))
    except BrokenPipeError:
        raise
    except (InputFailed, OSError, MemoryError) as error:
        complain(describe(error))
        return FAILED
    except ConvtoolError as error:
        complain(str(error))
    return BAD_USAGE
