"""Reads the blocks of a page of the manual, and runs them in the order of the page."""

import ast
import contextlib
import io
import re
from pathlib import Path

import commands
from markdown_it import MarkdownIt

PAGES = ["README.md", "CHANGELOG.md"]
PAGES += sorted(f"docs/{page.name}" for page in (commands.ROOT / "docs").glob("*.md"))
FOLDER_TREE = re.compile(r"\w+/\s")
MATHEMATICS = re.compile(r"[Σ⊙√⁻ᵀ½]")


def blocks_of(text):
    """The first line's number, the fence's words and the content of each block, fenced or not."""
    tokens = MarkdownIt().parse(text)
    blocks = (token for token in tokens if token.type in ("fence", "code_block"))
    return [(block.map[0] + 1, block.info.split(), block.content) for block in blocks]


def text_of(page):
    return (commands.ROOT / page).read_text("utf-8")


def follow(text, name="page"):
    """Runs every block in the working folder. Gives what each command and "python" printed."""
    printed, names = {"python": ""}, {"__name__": "__main__"}
    for line, words, content in blocks_of(text):
        match words:
            case ["csv", file]:
                Path(file).write_text(content, "utf-8")
            case ["python"]:
                with contextlib.redirect_stdout(io.StringIO()) as out:
                    exec(compile("\n" * line + content, name, "exec"), names)
                printed["python"] += out.getvalue()
            case ["output"]:
                pass
            case ["text"] if is_a_tree_or_a_formula(content):
                pass
            case ["sh" | "bat" | "text"]:
                lines = content.replace("\\\n", "").splitlines()
                printed |= {one: commands.run(one) for one in lines if commands.words_of(one)}
            case _:
                raise commands.NotRunError(f"no test runs the block at {name}:{line}")
    return printed


def is_a_tree_or_a_formula(content):
    with contextlib.suppress(SyntaxError):
        return not ast.parse(content)  # Python may have Greek names, but it is no formula.
    return bool(FOLDER_TREE.match(content) or MATHEMATICS.search(content))
