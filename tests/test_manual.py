"""Every block of the README and the manual runs, as the page has it.

The data sets are small generated stand-ins. `commands.py` says how scripts are made quick.
"""

import inspect
import re
import runpy
import sys
from pathlib import Path

import pytest
from commands import ROOT, NotRunError
from manual import PAGES, blocks_of, follow, text_of
from markdown_it import MarkdownIt
from stand_ins import write_mirror

from pyg_jp import JustPropagate, LinkPredictor, PropagationConv, read_edges
from pyg_jp.datasets import OGBLinks
from pyg_jp.signals.base import SIGNALS
from pyg_jp.transforms import LinkSplit

#: `cli/test_guide.py` runs these, and also checks what they say will happen.
GUIDES = ["docs/guide.md", "docs/ratings.md"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in GUIDES])
def test_every_block_runs(page, tmp_path, monkeypatch):
    write_mirror(tmp_path / "DIR", monkeypatch)
    monkeypatch.setitem(SIGNALS, "closeness", None)  # So that the page's own is removed again.
    for _, words, content in blocks_of(text_of("docs/guide.md")):
        if words[0] == "csv":  # Other pages refer to the guide's tables.
            Path(words[1]).write_text(content)
    follow(text_of(page), str(ROOT / page))


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("```bash\npyg-jp --version\n```", NotRunError),
        ("```\npyg-jp --version\n```", NotRunError),
        ("    pyg-jp --version", NotRunError),
        ("```text\nmake all\n```", NotRunError),
        ("```text\nΣ = sum([1, 2])\n```", NotRunError),
        ("- In a list:\n\n  ~~~python\n  1 / 0\n  ~~~", ZeroDivisionError),
        ("```python\nif __name__ == '__main__':\n    1 / 0\n```", ZeroDivisionError),
        ("```text\npyg-jp fit --no-such-option\n```", AssertionError),
        ("```sh\npython benchmarks/reading.py --no-such-option\n```", AssertionError),
        ("```sh\npip install .\n```", NotRunError),
        ("```sh\ntorchrun --nnodes 2 --node-rank first train.py\n```", AssertionError),
    ],
)
def test_a_block_that_is_broken_or_not_run_fails(block, error):
    with pytest.raises(error):
        follow(block)


def test_the_guard_keeps_a_sequential_from_running_twice(tmp_path, monkeypatch, capsys):
    (block,) = (text for *_, text in blocks_of(text_of("docs/layer.md")) if "Sequential(" in text)
    monkeypatch.syspath_prepend(tmp_path)
    unguarded = block.replace('__name__ == "__main__"', "True")
    for name, text, runs in (("guarded", block, 1), ("unguarded", unguarded, 2)):
        Path(f"{name}.py").write_text(text)
        runpy.run_path(f"{name}.py", run_name="__main__")
        sys.modules.pop(name, None)
        assert capsys.readouterr().out == "torch.Size([2, 4])\n" * runs


def test_the_reference_has_every_setting_and_argument(tmp_path):
    pytest.importorskip("pdoc")
    runpy.run_path(str(ROOT / "docs/reference.py"))["main"](tmp_path)
    text = "".join(page.read_text("utf-8") for page in tmp_path.rglob("*.html"))
    described = set(", ".join(re.findall(r"<li><strong>([\w, ]+):</strong>", text)).split(", "))
    for public in (LinkPredictor, JustPropagate, PropagationConv, LinkSplit, OGBLinks, read_edges):
        assert set(inspect.signature(public).parameters) <= described
        assert f'id="{public.__name__}"' in text


def anchors_of(path):
    tokens = MarkdownIt().parse(path.read_text("utf-8"))
    titles = (tokens[i + 1].content for i, one in enumerate(tokens) if one.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = (ROOT / page).parent / file if file else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page, file, anchor))
    assert not broken
