"""Runs a command line of the manual, or as much of it as a test can. Each gives its output."""

import argparse
import contextlib
import functools
import importlib.util
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from unittest import mock

import torch.distributed.run
from packaging.requirements import Requirement

from pyg_jp import cli

ROOT = Path(__file__).parents[1]
#: What follows a script's own arguments, so that it ends quickly on the generated data.
SMALLER = {
    "examples/analysis.py": "--steps 2 --seeds 1 --only balance",
    "examples/lastfm.py": "--steps 2 --seeds 2 --methods mf auto",
    "examples/ogb_link.py": """--runs 2 --settings '{"steps": 2}'""",
    "benchmarks/context.py": "--only next",
    "benchmarks/reading.py": "--rows 2000",
    "benchmarks/serving.py": "--only answers",
    "benchmarks/survey.py": "--seeds 1 --only LastFM",
}
#: These have no option that makes them small, so they stop once their arguments are parsed.
TOO_LONG = {"benchmarks/ogb_sizes.py"}
#: So does a script whose optional packages are missing.
PEERS = {"benchmarks/peers.py": ["implicit", "similaripy"]}


class NotRunError(Exception):
    """The manual has a block or a command that these tests do not know how to run."""


class Parsed(BaseException):
    """A script has accepted its arguments."""


def words_of(line):
    return shlex.split(line.replace("\\", "/"), comments=True)


def run(line):
    match words_of(line):
        case ["pyg-jp", *arguments]:
            return printed_by(lambda: sys.exit(cli.main(arguments)))
        case ["./run", "-m", "pytest", *arguments]:
            return start_pytest(arguments)
        case ["python" | "py" | "./run" | ".venv/Scripts/python", *arguments]:
            return python(arguments)
        case ["pip", *arguments]:
            return python(["-m", "pip", *arguments])
        case ["torchrun", *arguments]:
            return torchrun(arguments)
    raise NotRunError(f"no test runs the command {line!r}")


def python(arguments):
    match arguments:
        case ["-m", "pyg_jp", *rest]:
            return run(shlex.join(["pyg-jp", *rest]))
        case ["-m", "venv", *rest]:
            return printed_by(lambda: venv.main([*rest, "--without-pip"]))
        case ["-m", "pip", "install", *rest]:
            return parse_pip_install(rest)
        case [path, *rest] if path.endswith(".py"):
            return script(path, *rest)
    raise NotRunError(f"no test runs python with {arguments}")


@functools.cache  # Several pages give the same command.
def script(path, *arguments):
    argv = [path, *arguments, *shlex.split(SMALLER.get(path, ""))]
    missing = [name for name in PEERS.get(path, ()) if not importlib.util.find_spec(name)]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "argv", argv))
        stack.enter_context(mock.patch.object(sys, "path", [str((ROOT / path).parent), *sys.path]))
        stack.callback(forget_modules, (ROOT / path).parent, missing, hide_test_helpers())
        sys.modules.update(dict.fromkeys(missing, mock.Mock()))
        if missing or path in TOO_LONG:
            stack.enter_context(mock.patch.object(argparse.ArgumentParser, "parse_args", parse))
            stack.enter_context(contextlib.suppress(Parsed))
        output = printed_by(lambda: runpy.run_path(str(ROOT / path), run_name="__main__"))
        assert output, f"{path} printed nothing"
        return output


def hide_test_helpers():
    """The tests and the benchmarks each have a module named `graphs`."""
    return {name: sys.modules.pop(name) for name in {"graphs"} & sys.modules.keys()}


def forget_modules(folder, missing, hidden):
    for name in (*missing, *(file.stem for file in folder.glob("*.py"))):
        sys.modules.pop(name, None)
    sys.modules.update(hidden)


def parse(parser):
    assert not parser.parse_known_args()[1], "the script does not know these arguments"
    raise Parsed


def torchrun(arguments):
    options = torch.distributed.run.parse_args(arguments)
    if options.nnodes not in ("1", "1:1"):  # The other machines are missing.
        return None
    # A free port on this machine, in place of the fixed one that another job may hold.
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    return output_of([sys.executable, *launcher, *arguments])


def parse_pip_install(arguments):
    """Installs nothing. pip must know the options, and the project must have the extras."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for word in (word for word in arguments if not word.startswith("-")):
        extras = Requirement(re.sub(r"^\.", project["name"], word)).extras
        assert extras <= project["optional-dependencies"].keys(), f"{word} names an unknown extra"
    return output_of([sys.executable, "-m", "pip", "install", *arguments, "--help"])


def start_pytest(arguments):
    """The real `./run` starts pytest in a stand-in for `.venv`. No test runs a second time."""
    if sys.platform == "win32":
        return None
    launcher = Path("venv/bin/python").resolve()
    launcher.parent.mkdir(parents=True)
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    launcher.chmod(0o755)
    shutil.copy(ROOT / "pyproject.toml", "venv/installed.toml")
    variables = os.environ | {"PYG_JP_VENV": str(launcher.parents[1]), "PIP_NO_INDEX": "1"}
    return output_of(["./run", "-m", "pytest", *arguments, "--markers"], cwd=ROOT, env=variables)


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
