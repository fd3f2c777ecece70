"""New processes that have the libraries loaded already, which saves seconds each. They have not loaded this package."""

import json
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from pathlib import Path

import pytest

ACCELERATE_LAUNCH = ["accelerate.commands.launch", "--num_processes", "1", "--cpu"]
COMMAND = Path(sys.executable).with_name("vanilla-transformer")
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's files or shell")
multiprocessing.set_forkserver_preload(
    [
        *("accelerate", "datasets", "matplotlib.figure", "pytest", "torch.distributed.run", "torch.utils.tensorboard"),
        *("babel", "hypothesis", "lxml.etree", "pyarrow.parquet", "regex", "sacrebleu", "sentencex", "typer"),
        *("transformers.modeling_layers", "transformers.modeling_utils", "transformers.pipelines"),
    ]
)


def _process(function, arguments):
    if sys.platform != "linux":
        pytest.skip("this test forks processes that have torch loaded, which is safe only on Linux")
    return multiprocessing.get_context("forkserver").Process(target=function, args=arguments)


def in_child(function, *arguments):
    """Gives the exit status."""
    child = _process(function, arguments)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


def _python(arguments, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.update(CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo")
    option, program, *rest = arguments
    sys.argv = [option, *rest]
    exec(program, {}) if option == "-c" else runpy.run_module(program, run_name="__main__", alter_sys=True)


class Python:
    """As `python -c CODE ...` or `python -m MODULE ...`, in the working folder."""

    def __init__(self, *arguments):
        self.folder = tempfile.TemporaryDirectory()
        self.outputs = [Path(self.folder.name, name) for name in ("out", "err")]
        for path in self.outputs:
            path.touch()
        self.process = _process(_python, (list(map(str, arguments)), self.outputs))
        self.process.start()

    def finished(self, succeeds=True):
        """Gives standard output and standard error."""
        self.process.join(240)
        self.process.terminate()
        out, err = (path.read_text() for path in self.outputs)
        assert self.process.exitcode is not None and (self.process.exitcode == 0) == succeeds, err
        return out, err


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments, port=None, layout=("--nproc-per-node", 2)):
    """A script's workers are forked too. With `-m MODULE`, they start afresh, as a user's do."""
    address = "--master-addr", "127.0.0.1", "--master-port", port or free_port()
    forked = () if arguments[0] == "-m" else ("--start-method", "fork", "--run-path")
    return Python("-m", "torch.distributed.run", *address, *layout, *forked, *arguments)


def without_the_package(code, *arguments):
    """Runs `code` where this package cannot be imported, and gives each line that it prints, read as JSON."""
    start = "import json, sys\nsys.modules['vanilla_transformer'] = sys.modules['vanilla_training'] = None\n"
    return list(map(json.loads, Python("-c", start + code, *arguments).finished()[0].splitlines()))
