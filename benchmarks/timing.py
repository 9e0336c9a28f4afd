"""Time whole processes in turn."""

import compileall
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import convtool

compileall.compile_dir(Path(convtool.__file__).parent, quiet=1)  # as an install does
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the peers; convtool sees to its own
CONVTOOL = Path(sys.executable).with_name("convtool")
HOPELESS = 3  # a peer this many times slower than the fastest is timed only once


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output_megabytes: float


def time_once(command, out, most_seconds=None):
    """Into an empty folder. None if it fails or takes too long."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    memory = out.with_name("peak")
    # GNU time, since a child of this process would report this process's memory as its own peak.
    timed = ["time", "-f", "%M", "-o", memory, *command]
    limited = ["timeout", "-s", str(int(signal.SIGTERM)), f"{most_seconds:.0f}"] if most_seconds else []
    start = time.perf_counter()
    done = subprocess.run(
        list(map(os.fspath, limited + timed)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        print(
            f"    stopped with status {done.returncode}: {done.stderr.decode()[-200:].strip()}",
            file=sys.stderr,
        )
        return None
    return Timing(
        seconds,
        int(memory.read_text()) * 1024 / 1e6,
        sum(path.stat().st_size for path in out.rglob("*")) / 1e6,
    )


def summarise(timings):
    return Timing(
        statistics.median(each.seconds for each in timings),
        max(each.megabytes for each in timings),
        timings[0].output_megabytes,
    )


def alternate(commands, out, rounds):
    runs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(time_once(command, out))
    return {name: summarise(timings) for name, timings in runs.items()}


def compare(commands, out, rounds, result_in, is_close):
    """Check that each agrees with convtool, which comes first. Then time those that come close."""
    first = {}
    for name, command in commands.items():
        fastest = min((timing.seconds for other, timing in first.items() if other != "convtool"), default=100)
        if timing := time_once(command, out, most_seconds=max(10, 2 * HOPELESS * fastest)):
            values, first[name] = result_in(out), timing
            if name == "convtool":
                expected = values
            if values.shape != expected.shape or not is_close(abs(values - expected)):
                raise SystemExit(f"{name} and convtool disagree: {command}")
    fastest = min(timing.seconds for name, timing in first.items() if name != "convtool")
    close = [
        name for name, timing in first.items() if name == "convtool" or timing.seconds < HOPELESS * fastest
    ]
    timings = first | alternate({name: commands[name] for name in close}, out, rounds)
    return {name: timings.get(name) for name in commands}
