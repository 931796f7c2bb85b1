"""One model of all relations."""

import copy
import functools

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data

from pyg_jp import LinkPredictor, PropagationConv, read_edges
from pyg_jp.cli import main
from pyg_jp.data.pyg.facts import decode_facts
from pyg_jp.facts import complex
from pyg_jp.facts.rules import Rules, Walker
from pyg_jp.facts.triples import Numbering
from pyg_jp.settings import Settings
from pyg_jp.transforms import LinkSplit


def world(people=300):
    """People are citizens of the country of the city that they were born in."""
    city = np.random.default_rng(0).integers(30, size=people)
    rows = [(f"c{c}", "city_of", f"n{c % 6}") for c in range(30)]
    for person, c in enumerate(city):
        rows += [(f"p{person}", "born_in", f"c{c}"), (f"p{person}", "citizen_of", f"n{c % 6}")]
    return pd.DataFrame(rows, columns=["head", "relation", "tail"])


FACTS = world()
HELD = FACTS[FACTS.relation == "citizen_of"][:100]
TRAIN, VAL, TEST = FACTS.drop(HELD.index), HELD[:60], HELD[60:]


def graph(rows):
    return read_edges(rows, src="head", relation="relation", dst="tail", bipartite=False)


@functools.cache
def fitted():
    return LinkPredictor(embedding_dim=32, steps=40).fit(graph(TRAIN), graph(VAL))


def model():
    return copy.copy(fitted())


def triples_of(rows):
    log = decode_facts(graph(rows), "train")
    return Numbering.of(log).triples(log)


def test_the_step_is_autograds_gradient():
    triples, generator = triples_of(TRAIN), torch.Generator().manual_seed(0)
    nodes, maps = (torch.randn(n, 32, generator=generator) / 2 for n in (triples.numbering.size, 6))
    batch = complex.Batch.of(triples, np.arange(len(triples.queries.head)), nodes.device)
    settings = Settings(weight_decay=0.1, half_precision=False)
    with torch.no_grad():
        loss = complex.gradients(PropagationConv("mf"), nodes, maps, batch, settings, generator)

    leaves = [rows.clone().requires_grad_() for rows in (nodes, maps)]
    e, w = (torch.view_as_complex(rows.view(len(rows), -1, 2)) for rows in leaves)
    head, relation, tail = e[triples.head], w[triples.relation], torch.tensor(triples.tail)
    expected = torch.nn.functional.cross_entropy(
        (head * relation @ e.conj().T).real, tail, reduction="sum"
    )
    (expected + 0.1 * sum(z.abs().pow(3).sum() for z in (head, relation, e[tail]))).backward()
    assert_close(loss, expected.detach(), rtol=1e-4, atol=0)
    assert_close([nodes.grad, maps.grad], [leaf.grad for leaf in leaves], rtol=1e-3, atol=1e-2)


def test_a_rules_confidence_is_the_share_of_its_paths_that_close():
    wrong = pd.DataFrame([("x", "born_in", "c0"), ("x", "citizen_of", "n1")], columns=list(FACTS))
    data = graph(pd.concat([FACTS, wrong]))
    triples = triples_of(pd.concat([FACTS, wrong]))
    city_of, born_in, citizen_of = (
        2 * data.relation_names.index(n) for n in ("city_of", "born_in", "citizen_of")
    )
    walker = Walker(Rules(smoothing=0).fit(triples, 0), triples)
    paths = walker.between(data.ids.index("x"), citizen_of, data.ids.index("n0"))
    assert paths[born_in, city_of] == pytest.approx(300 / 301)


def test_facts_follow_from_others_in_both_directions():
    head, _, tail = TEST.iloc[0]
    best = model().recommend(head, k=1, relation="citizen_of")
    assert best.dst.item() == tail
    assert model().score(head, tail, relation="citizen_of").item() == pytest.approx(
        best.score.item(), abs=1e-4
    )
    citizens = model().recommend(dst=tail, k=5, relation="citizen_of")
    assert set(citizens.src) <= set(HELD["head"][HELD["tail"] == tail]) and set(citizens.dst) == {
        tail
    }
    reasons = model().explain(head, tail, relation="citizen_of")
    assert "born_in, then city_of" in set(reasons.via)
    assert reasons.contribution.sum() == pytest.approx(best.score.item(), abs=1e-4)


def test_each_pair_may_have_its_own_relation():
    rows = FACTS.sample(9, random_state=0)
    each = [model().score(h, t, relation=r) for h, r, t in rows.itertuples(index=False)]
    assert_close(model().score(rows["head"], rows["tail"], relation=rows.relation), torch.cat(each))
    assert model().score("p0", "c0", relation=1) == model().score("p0", "c0", relation="born_in")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.recommend("p0", relation="borne_in"), r"Near ones: \['born_in'"),
        (lambda m: m.score("p0", "c0"), "name one as `relation`"),
        (lambda m: m.similar("p0"), "`edge_type`"),
        (lambda m: m.evaluate(graph(TRAIN[:5])), "trained on 5 of these 5"),
        (lambda m: m.remove(graph(TRAIN[:5])).evaluate(graph(TRAIN[:5])), "trained on 5"),
        (lambda m: m.update(read_edges(TEST, "head", "tail", directed=True)), "name none"),
        (lambda _: LinkPredictor(num_layers=1).fit(graph(TRAIN)), "no setting 'num_layers'"),
    ],
)
def test_what_cannot_be_answered_is_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(model())


def test_the_ranks_are_pykeens():
    evaluation = pytest.importorskip("pykeen.evaluation", reason='needs pip install ".[benchmark]"')
    from pykeen.models import FixedModel
    from pykeen.triples import KGInfo

    predictor = LinkPredictor(embedding_dim=2, steps=0, init_std=1e-20)  # Its scores often tie.
    predictor.fit(graph(FACTS.drop(index=range(0, 630, 4))), graph(FACTS[::8]))
    ids, names = pd.Index(predictor.ids[0]), pd.Index([key[1] for key in predictor.relations])

    class Ours(FixedModel):
        def score_t(self, hr_batch, **_):
            return torch.stack(
                [predictor.score(ids[h], ids, relation=names[r]) for h, r in hr_batch.tolist()]
            )

        def score_h(self, rt_batch, **_):
            rows = rt_batch.tolist()
            return torch.stack(
                [predictor.score(ids, ids[t], relation=names[r], inverse=True) for r, t in rows]
            )

    def mapped(rows):
        columns = zip((ids, names, ids), rows.T.to_numpy(), strict=True)
        return torch.tensor(np.stack([index.get_indexer(cells) for index, cells in columns], 1))

    test = FACTS[4::8][FACTS["head"][4::8].isin(ids)]
    known = FACTS[FACTS["head"].isin(ids)]
    theirs = evaluation.RankBasedEvaluator().evaluate(
        Ours(triples_factory=KGInfo(len(ids), len(names), False)),
        mapped(test),
        additional_filter_triples=[mapped(known)],
        batch_size=64,
        use_tqdm=False,
    )
    ours = predictor.evaluate(graph(test))
    assert 0.05 < ours["mrr"] < 0.99
    for name, its in (("mrr", "inverse_harmonic_mean_rank"), ("hits@3", "hits_at_3")):
        assert ours[name] == pytest.approx(theirs.get_metric(f"both.realistic.{its}"), abs=1e-4)


def test_every_fact_counts_overall_and_by_relation():
    new = pd.DataFrame([("Ada", "born_in", "c3")], columns=list(FACTS))
    table = model().evaluate(graph(pd.concat([TEST, new])), by_relation=True)
    assert table.facts.to_dict() == {"all": 41, "born_in": 1, "citizen_of": 40}
    assert table.mrr["citizen_of"] > 0.95 > table.mrr["born_in"]
    assert table.mrr["all"] == pytest.approx(np.average(table.mrr[1:], weights=table.facts[1:]))


def test_an_update_is_served_and_saved(tmp_path):
    predictor = model()
    new = pd.DataFrame([("Ada", "born_in", "c3")], columns=list(FACTS))
    predictor.update(predictor.read_edges(new, relation="relation")).save(tmp_path / "model")
    lists = LinkPredictor.load(tmp_path / "model").recommend("Ada", relation="citizen_of")
    assert lists.dst[0] == "n3" and lists.equals(predictor.recommend("Ada", relation="citizen_of"))
    assert "Ada" not in predictor.forget("Ada").ids[0]
    assert len(predictor.update(graph(new.assign(relation="died_in"))).relations) == 4


def hetero():
    table = pd.DataFrame({"user": np.arange(900) % 90, "action": ["buy", "view", "view"] * 300})
    table["item"] = table.user % 9 * 5 + np.random.default_rng(0).integers(5, size=900)
    table["action"] = table.action.sample(frac=1, random_state=0).to_numpy()
    return read_edges(table, "user", "item", relation="action")


@pytest.mark.parametrize("make", [lambda: graph(pd.concat([FACTS, FACTS])), hetero])
def test_a_split_holds_each_fact_in_one_part(make):
    train, val, test = LinkSplit(0.1, 0.1)(make())
    predictor = LinkPredictor(embedding_dim=32, steps=40).fit(train, val)
    result = predictor.evaluate(test)
    total = sum(one.count for one in decode_facts(make(), "train").relations.values())
    assert result["facts"] == total // 10 and result["mrr"] > 0.3
    assert predictor.size_in_words().startswith(f"{total - 2 * (total // 10)} facts")
    with pytest.raises(ValueError, match="test split"):
        LinkPredictor().fit(test)


def test_masks_keep_the_held_out_facts_from_training():
    whole = graph(FACTS)
    part = torch.arange(whole.num_edges) % 10
    masks = {"train_mask": part > 1, "val_mask": part == 1, "test_mask": part == 0}
    data = Data(edge_index=whole.edge_index, edge_type=whole.edge_type, **masks)
    predictor = LinkPredictor(embedding_dim=8, steps=2).fit(data)
    assert predictor.size_in_words().startswith("504 facts")
    assert predictor.evaluate(data)["facts"] == 63


def test_the_command_line_and_the_server(tmp_path, monkeypatch, capsys):
    from fastapi.testclient import TestClient

    from pyg_jp.server import create_app

    monkeypatch.chdir(tmp_path)
    for name, rows in (("train", TRAIN), ("test", TEST), ("val", VAL)):
        rows.to_csv(f"{name}.txt", sep="\t", header=False, index=False)
    head, _, tail = TEST.iloc[0]
    for line in (
        "fit train.txt --relation 1 --no-bipartite --dim 32 --steps 40 -o model",
        "evaluate model test.txt --relation 1 --exclude val.txt",
        "update model val.txt --relation 1",
        f"explain model {head} {tail} --relation citizen_of",
    ):
        assert main(line.split()) == 0
    assert "born_in, then city_of" in capsys.readouterr().out
    with TestClient(create_app("model")) as client:
        answer = client.get("/recommend", params={"src": head, "relation": "citizen_of", "k": 1})
        assert answer.json()[0]["dst"] == tail
        assert client.get("/recommend", params={"src": head, "relation": "x"}).status_code == 404
        assert client.get("/recommend", params={"src": head}).status_code == 422
