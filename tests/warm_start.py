"""Start `convtool` from a process that has already done its imports, which are most of a short run.

Each run is still a process of its own, with real pipes, signals and an exit status. Run as a script, this
file is that parent process.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module

MODULES = [
    *("numpy.random", "PIL.Image", "tifffile", "scipy.sparse", "imagecodecs", "tqdm", "onnxruntime", "h5py"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "matplotlib.backends.backend_svg"),
]
# These need large libraries, or would run the command.
SKIPPED_MODULES = ("convtool.__main__", "convtool.batch.cluster", "convtool.graphs.hub.")
# The command itself sets these before it imports NumPy and ONNX Runtime.
SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
MESSAGE_BYTES = 1 << 20


class WarmStarter:
    def __init__(self, environment):
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            environment = environment | SETTINGS
            # Its streams are pipes, as its children's will be, since Python notes what kind they are.
            self.parent = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    def run(self, arguments, stdin, environment, timeout):
        """Do what `subprocess.run` does with `capture_output`."""
        (their_input, feeding), (output, their_output), (errors, their_errors) = (os.pipe() for _ in range(3))
        request = json.dumps([arguments, os.getcwd(), environment, _umask(), timeout])
        socket.send_fds(self.socket, [request.encode()], [their_input, their_output, their_errors])
        for descriptor in (their_input, their_output, their_errors):
            os.close(descriptor)
        with ThreadPoolExecutor(2) as threads:
            threads.submit(_write, feeding, stdin)
            stderr = threads.submit(_read, errors)
            stdout = _read(output)
        return subprocess.CompletedProcess(arguments, int(self.socket.recv(16)), stdout, stderr.result())

    def close(self):
        self.socket.close()
        self.parent.communicate()


def _umask():
    mask = os.umask(0)
    os.umask(mask)
    return mask


def _read(descriptor):
    with open(descriptor, "rb") as stream:
        return stream.read()


def _write(descriptor, content):
    with open(descriptor, "wb") as stream:
        stream.write(content)


def _serve(connection):
    """Fork for each request. Only a child returns from here, with its command line."""
    while True:
        request, streams, *_ = socket.recv_fds(connection, MESSAGE_BYTES, 3)
        if not request:
            sys.exit()
        child = os.fork()
        for number, descriptor in enumerate(streams):
            if not child:
                os.dup2(descriptor, number)
            os.close(descriptor)
        if not child:
            connection.close()
            return json.loads(request)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    ours = (module.name for module in pkgutil.walk_packages(import_module("convtool").__path__, "convtool."))
    for name in [*MODULES, *(name for name in ours if not name.startswith(SKIPPED_MODULES))]:
        with suppress(ImportError):  # If an extra is missing, the command that needs it says so.
            import_module(name)
    gc.freeze()
    sys.argv, folder, variables, umask, seconds = _serve(socket.socket(fileno=int(sys.argv[1])))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    os.umask(umask)
    signal.alarm(seconds)
    try:
        import_module("convtool.cli.main").main()
    except SystemExit as stop:
        # Taking all those modules apart would cost more than most commands do.
        atexit._run_exitfuncs()
        os._exit(stop.code)
