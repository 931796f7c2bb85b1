"""What a running server does not show."""

import asyncio
import socket
import sys
from types import SimpleNamespace
from unittest import mock

import graphs
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, cli, read_edges
from pyg_jp.server.batching import Batcher, Plain, answer_all
from pyg_jp.server.precomputed import Precomputed
from pyg_jp.server.queries import Recommend


def test_waiting_requests_share_one_call(model):
    recommender = mock.Mock(wraps=model, links=model.links)
    batcher = Batcher(SimpleNamespace(loaded=SimpleNamespace(recommender=recommender)))

    async def ask():
        answers = asyncio.gather(*map(batcher.answer, [Plain("1", 3), Plain(2, 3), Plain(1, 3)]))
        batches = asyncio.create_task(batcher.run())
        try:
            return await answers
        finally:
            batches.cancel()

    sources = [[row["src"] for row in rows] for rows in asyncio.run(ask())]
    assert sources == [[1] * 3, [2] * 3, [1] * 3]
    recommender.recommend.assert_called_once_with([1, 2], 3)


@pytest.mark.parametrize("users", [["007", "7", "é"], [2**62 + 1, -1, 0], [2**70, 1, 2]])
def test_precomputed_lists_keep_ids_as_they_are(users):
    table = pd.DataFrame({"user": pd.Series(users, dtype=object), "item": ["x", "y", "z"]})
    table = pd.concat([table, table.assign(item=["y", "z", "x"])])  # One item each is left.
    model = LinkPredictor(steps=1, embedding_dim=4).fit(read_edges(table))
    lists = Precomputed(model, model.ids[0], seconds=60)
    lists.extend()
    assert lists.done and Precomputed(model, users, seconds=0).done
    for user in users:
        rows = lists.get(str(user), 5)
        assert [(row["src"], type(row["src"])) for row in rows] == [(user, type(user))]
        assert [row["dst"] for row in rows] == model.recommend(user).dst.tolist()


def test_ties_come_in_the_models_own_order():
    model = LinkPredictor(signals=["popularity"]).fit(graphs.tastes())
    lists = Precomputed(model, model.ids[0], seconds=60)
    lists.extend()
    queries = tuple(Plain(user, k) for user in model.ids[0][:10] for k in (1, 5, 20))
    batched = answer_all(SimpleNamespace(recommender=model), queries)
    for query, rows in zip(queries, batched, strict=True):
        assert rows == model.recommend(*query).to_dict("records")
        assert lists.get(*query) in (None, rows)


def test_only_given_keywords_are_passed_on(model):
    recommend = mock.Mock(return_value=pd.DataFrame())
    loaded = SimpleNamespace(recommender=SimpleNamespace(ends=model.ends, recommend=recommend))
    Recommend.model_validate({"features": '{"age": 30}'}, context=set()).answer(loaded)
    assert recommend.call_args.kwargs == {"features": {"age": 30}, "k": 10}
    Recommend.model_validate({"dst": "i1", "k": "3"}, context=set()).answer(loaded)
    keywords = recommend.call_args.kwargs
    assert list(keywords.pop("dst")) == ["i1"] and keywords == {"k": 3}


def test_without_the_extra_the_command_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert cli.main(["serve", "model"]) == 1
    assert 'pip install ".[serve]"' in capsys.readouterr().err


def test_a_server_that_cannot_start_says_why(path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = ["--port", str(taken.getsockname()[1])]
        assert cli.main(["serve", str(path), *port]) == 1
        assert "in use" in capsys.readouterr().err
        assert cli.main(["serve", f"{path}.absent", *port]) == 1
        assert "no checkpoint" in capsys.readouterr().err
        assert cli.main(["serve", str(path), "--host", "", *port]) == 1
        assert "--host is empty" in capsys.readouterr().err
