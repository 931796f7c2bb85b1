"""Runs a command line of the manual, without a network. Each gives its output."""

import contextlib
import functools
import io
import os
import runpy
import shlex
import shutil
import site
import socket
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from fastapi.testclient import TestClient

from pyg_jp import cli

ROOT = Path(__file__).parents[1]
#: What follows a script's own arguments, so that it ends quickly on the generated data.
SMALLER = {
    "examples/analysis.py": "--steps 2 --seeds 1 --only balance",
    "examples/lastfm.py": "--steps 2 --seeds 2 --methods mf auto",
    "examples/ogb_link.py": """--runs 2 --settings '{"steps": 2}'""",
    "benchmarks/context.py": "--only next",
    "benchmarks/devices.py": "--only LastFM --seeds 1 --devices cpu",
    "benchmarks/events.py": "--only college",
    "benchmarks/pairs.py": "--only hits",
    "benchmarks/relations.py": "--only UMLS",
    "benchmarks/scaling.py": "--only citation2 --share 0.001",
    "benchmarks/sweep.py": "--only relations --links 1000 2000",
    "benchmarks/http_load.py": "--seconds 0.05 --replacements 2",
    "benchmarks/ogb_sizes.py": "--only ogbl-collab --share 0.005",
    "benchmarks/peers.py": "--only LastFM",
    "benchmarks/reading.py": "--rows 2000",
    "benchmarks/serving.py": "--only answers",
    "benchmarks/survey.py": "--seeds 1 --only LastFM",
}
#: These start processes that import them.
WITH_CHILDREN = {"benchmarks/ogb_sizes.py", "benchmarks/scaling.py"}
#: pip finds the project's needs installed already.
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


class NotRunError(Exception):
    """The manual has a block or a command that these tests do not know how to run."""


def words_of(line):
    return shlex.split(line.replace("\\", "/"), comments=True)


def run(line):
    match words_of(line):
        case ["pyg-jp", "serve", *arguments]:
            return health_of_server(arguments)
        case ["pyg-jp", *arguments] | ["python" | "./run", "-m", "pyg_jp", *arguments]:
            return printed_by(lambda: sys.exit(cli.main(arguments)))
        case ["./run", "-m", "pytest"]:
            return start_pytest()
        case ["py", "-m", "venv", folder]:
            return make_environment(folder)
        case [".venv/Scripts/python", *arguments]:
            return in_environment(".venv", arguments)
        case ["python", path, *arguments] if path in WITH_CHILDREN:
            return output_of([sys.executable, ROOT / path, *arguments, *SMALLER[path].split()])
        case ["python" | "./run", path, *arguments] if path.endswith(".py"):
            return script(path, *arguments)
        case ["torchrun", *arguments]:
            return torchrun(arguments)
    raise NotRunError(f"no test runs the command {line!r}")


@functools.cache  # Several pages give the same command.
def script(path, *arguments):
    for peer in ("implicit", "similaripy") if path == "benchmarks/peers.py" else ():
        pytest.importorskip(peer, reason=f'needs {peer}: pip install ".[benchmark]"')
    argv = [path, *arguments, *shlex.split(SMALLER.get(path, ""))]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "argv", argv))
        stack.enter_context(mock.patch.object(sys, "path", [str((ROOT / path).parent), *sys.path]))
        stack.callback(forget_modules, (ROOT / path).parent, hide_test_helpers())
        output = printed_by(lambda: runpy.run_path(str(ROOT / path), run_name="__main__"))
        assert output, f"{path} printed nothing"
        return output


def health_of_server(arguments):
    """The command runs on any free port, and the app answers once in place of serving."""

    def answer_once(app, _):
        with TestClient(app) as client:
            print(client.get("/health").raise_for_status().text)

    with mock.patch("pyg_jp.server.run", answer_once):
        return printed_by(lambda: sys.exit(cli.main(["serve", *arguments, "--port", "0"])))


def hide_test_helpers():
    """The tests and the benchmarks each have a module named `graphs`."""
    return {name: sys.modules.pop(name) for name in {"graphs"} & sys.modules.keys()}


def forget_modules(folder, hidden):
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)
    sys.modules.update(hidden)


def torchrun(arguments):
    """Every machine is this one, on a free port in place of one that another job may hold."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1"]
    if "--nnodes" not in arguments:
        return output_of([*launcher, "--standalone", *arguments])
    with socket.create_server(("127.0.0.1", 0)) as free:
        here = {"HOST": "127.0.0.1", "29500": str(free.getsockname()[1])}
    first = [*launcher, *(here.get(word, word) for word in arguments)]
    second = shlex.split(shlex.join(first).replace("--node-rank 0", "--node-rank 1"))
    with ThreadPoolExecutor(2) as machines:
        return "".join(machines.map(output_of, [first, second]))


def make_environment(folder):
    """A new environment that sees the packages of this one, except for the project itself."""
    venv.create(folder)
    ours = in_environment(folder, ["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"])
    # The .pth files in those folders, which point to the project, are not read.
    Path(ours.strip(), "outer.pth").write_text("\n".join(site.getsitepackages()))
    return ours


def in_environment(folder, arguments):
    python = Path(venv.EnvBuilder().ensure_directories(folder).env_exec_cmd).absolute()
    offline = ["--no-build-isolation"] if "pip" in arguments else []
    return output_of([python, *arguments, *offline], cwd=ROOT, env=os.environ | OFFLINE)


def start_pytest():
    """The real `./run` starts a few of the tests in a stand-in for `.venv`."""
    if sys.platform == "win32":
        return None
    launcher = Path("venv/bin/python").resolve()
    launcher.parent.mkdir(parents=True)
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    launcher.chmod(0o755)
    shutil.copy(ROOT / "pyproject.toml", "venv/installed.toml")
    variables = os.environ | OFFLINE | {"PYG_JP_VENV": str(launcher.parents[1])}
    return output_of(["./run", "-m", "pytest", "tests/test_machine.py"], cwd=ROOT, env=variables)


def output_of(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def printed_by(main):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            main()
        except SystemExit as end:
            assert not end.code, f"the command ended with {end.code!r}"
    return out.getvalue()
