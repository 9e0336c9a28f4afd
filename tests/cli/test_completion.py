import shutil
import subprocess

import pytest
from conftest import ENVIRONMENT

COMPLETE = {
    "bash": 'eval "$(_CONVTOOL_COMPLETE=bash_source convtool)"; '
    "COMP_WORDS=(convtool filter -k sob); COMP_CWORD=3; "
    "_convtool_completion convtool; echo ${COMPREPLY[@]}",
    "zsh": 'autoload -U compinit; compinit -uD; eval "$(_CONVTOOL_COMPLETE=zsh_source convtool)"; '
    "_describe() { print -l $completions_with_descriptions }; "
    "words=(convtool filter -k sob); CURRENT=4; _convtool_completion",
    "fish": "_CONVTOOL_COMPLETE=fish_source convtool | source; complete -C 'convtool filter -k sob'",
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_completion_offers_kernel_names(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    done = subprocess.run(
        [shell, "-c", COMPLETE[shell]], env=ENVIRONMENT | {"HOME": str(tmp_path)}, capture_output=True
    )
    assert b"sobel-x" in done.stdout and b"gaussian" not in done.stdout, done.stderr
