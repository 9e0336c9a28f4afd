import os
import sys
import threading
import time

import pytest
from folders import huge_among_tiny, peak_megabytes
from PIL import Image

from convtool.batch.memory import Gate


def test_huge_images_take_turns():
    gate, inside, most = Gate(100), [], []

    def job():
        with gate.admit(45):
            inside.append(1)
            most.append(len(inside))
            time.sleep(0.02)
            inside.pop()

    threads = [threading.Thread(target=job) for _ in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(most) == 8 and max(most) <= 2
    with gate.admit(500):
        pass


def test_memory_stays_bounded_with_many_workers(cli):
    os.mkdir("in")
    for index in range(6):
        Image.new("RGB", (6000, 4000), (index, 0, 0)).save(f"in/{index}.jpg")
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
    measure += "print(resource.getrusage(-1).ru_maxrss)"
    kilobytes = int(cli.shell(f"python -c '{measure}' convtool filter in -j 6 -q -o out/").stdout)
    assert len(os.listdir("out")) == 6 and kilobytes < 600_000


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_huge_images_hidden_among_tiny_files(cli):
    huge_among_tiny()
    with cli.start("convtool", "pool", "in", "--size", 8, "-j", 10, "-q", "-o", "out/") as process:
        megabytes = peak_megabytes(process, until=lambda: process.poll() is not None)
    assert (process.returncode, len(os.listdir("out"))) == (0, 520) and 81 < megabytes < 700
