"""Notes, warnings and errors: one line each on stderr, in the command line's spelling."""

import ast
import os
import re
import shlex
import sys

#: The library's keywords that are options of the same name.
_OPTIONS = (
    "src|dst|weight|time|bipartite|directed|sep|header|skip|comments|quotes|encoding|decimal"
    "|dayfirst|time_format|method|embedding_dim|num_layers|loss|lr|weight_decay|steps|seed|device"
    "|node_type|rating|src_features|dst_features|drop_missing|unrated|relation"
    "|edge_type|known|stream"
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# Quoted text is matched first, and left alone: it is the user's own, such as an id.
_KEYWORD = re.compile(
    rf"(?<![\w/.-])(?:{_QUOTED}|src=(?P<src>{_QUOTED}|\d+), dst=(?P<dst>{_QUOTED}|\d+)"
    rf"|(?P<name>{_OPTIONS})=(?P<value>{_QUOTED}|[\w.+-]*\w)"
    r"|(?P<bare>embedding_dim|num_layers|weight_decay|lr)(?![\w/.=])"
    rf"|`(?P<marked>{_OPTIONS})`)"
)
# Control codes, line separators, overrides of the writing direction, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def rank() -> int:
    """This process's place under ``torchrun``, known before torch is imported."""
    return int(os.environ.get("RANK", 0)) if int(os.environ.get("WORLD_SIZE", 1)) > 1 else 0


def note(text: str) -> None:
    if rank() == 0:
        _say(text)


def warn(text: str) -> None:
    note(f"warning: {respelled(text)}")


def fail(text: str) -> None:
    # Any process reports its own failure, which may be a file that only its machine lacks.
    _say(f"error{f' in rank {rank()}' if rank() else ''}: {text}")


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}{'; check the path' if place else ''}"
    if isinstance(error, MemoryError) and not str(error):
        return "out of memory; use a smaller table, or a lower --embedding-dim"
    return respelled(str(error))


def respelled(text: str) -> str:
    """``header=False`` as ``--no-header``, ``skip=2`` as ``--skip 2``, and so on."""

    def option(match: re.Match[str]) -> str:
        if match["src"]:
            return f"--src {_argument(match['src'])} --dst {_argument(match['dst'])}"
        name = (match["name"] or match["bare"] or match["marked"] or "").replace("_", "-")
        value = match["value"]
        if not name:
            return match[0]
        if value in (None, "True"):
            return f"--{name}"
        return {"False": f"--no-{name}", "None": f"no --{name}"}.get(value, f"--{name} {value}")

    return _KEYWORD.sub(option, text)


def _argument(literal: str) -> str:
    """A column's name or position, as it can be pasted into a shell."""
    return shlex.quote(str(ast.literal_eval(literal)))


def printable(text: str) -> str:
    """With control characters spelled out, so that no id can steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _say(text: str) -> None:
    print(printable(" ".join(line.strip() for line in text.splitlines())), file=sys.stderr)
