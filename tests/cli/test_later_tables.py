"""`update` and `evaluate`, which must read a table as the model's own was read."""

import statistics
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor, read_edges


def pairs(path="model"):
    links = LinkPredictor.load(path).links
    ends = links.src.labels(links.index[0]).tolist(), links.dst.labels(links.index[1]).tolist()
    weights = [None] * links.num_links if links.weight is None else links.weight.tolist()
    return dict(zip(zip(*ends, strict=True), weights, strict=True))


def write(text):
    Path("new.csv").write_text(text)


@pytest.mark.parametrize(
    "text, flags",
    [
        ("user,artist\nu0,a1\nu99,a99\n", ""),
        ("n,Artist,USER\n1,a1,u0\n2,a99,u99\n", ""),
        ("u0,a1\nu99,a99\n", ""),
        ("a1,u0\na99,u99\n", "--src 1 --dst 0"),
        ("artist,who\na1,u0\na99,u99\n", "--src who"),
    ],
)
def test_update_finds_the_columns(run, model, text, flags):
    write(text)
    run(f"update model new.csv -o out {flags}")
    assert pairs("out").keys() - pairs("model").keys() == {("u0", "a1"), ("u99", "a99")}
    model.update(read_edges(pd.DataFrame({"user": ["u0", "u99"], "artist": ["a1", "a99"]})))
    assert LinkPredictor.load("out").recommend().equals(model.recommend())


@pytest.mark.parametrize("command", ["update", "evaluate"])
@pytest.mark.parametrize(
    "text, cause",
    [
        ("a1,u0\na2,u0\n", "swapped"),
        ("item,user\na1,u0\n", "'item' to 'user'"),
        ("1,2,u0,a1\n3,4,u0,a2\n", "knows no id"),
    ],
)
def test_doubtful_columns_are_refused(refused, model, saved, command, text, cause):
    write(text)
    line = refused(f"{command} model new.csv")
    assert cause in line and "--src and --dst" in line
    assert Path("model").read_bytes() == saved.read_bytes()


def test_a_bad_row_is_reported_as_such(refused, model):
    write("artist,user\na1,u0\n,u1\n")
    assert "Line 3" in refused("update model new.csv")


def test_a_directed_update_says_which_way_it_read(run, plays):
    run("fit plays.csv --directed -o model --holdout 0 --steps 1")
    write("node,user\na1,u0\n")
    assert "from column 'node' to 'user'" in run("update model new.csv -o out").err
    run("update model new.csv --src user --dst node")
    assert ("u0", "a1") in pairs() and ("a1", "u0") not in pairs()


def test_one_kind_of_node_may_have_one_name_for_both_columns(run, plays):
    run("fit plays.csv --no-bipartite -o model --holdout 0 --steps 1")
    write("node,node\nnew,u0\n")
    run("update model new.csv")
    assert ("u0", "new") in pairs()


def test_integer_and_text_ids_meet(run, refused):
    table = pd.DataFrame({"user": [1, 1, 2, 2**60 + 1], "item": [10, 20, 10, 30]})
    table.to_parquet("t.parquet")
    run("fit t.parquet -o model --steps 1")
    write("user,item\n2,20\n3,40\n")
    run("update model new.csv")
    assert LinkPredictor.load("model").ids == ([1, 2, 2**60 + 1, 3], [10, 20, 30, 40])
    write("user,item\n007,20\n1,30\n")
    assert "'007' is not" in refused("update model new.csv")
    assert run("evaluate model new.csv --format jsonl").rows[0]["unknown_links"] == 1

    run("fit new.csv -o model --steps 1")
    run("update model t.parquet")
    assert LinkPredictor.load("model").ids[0] == ["007", "1", "2", str(2**60 + 1)]


def test_a_model_fitted_in_python_without_ids(run, refused):
    data, relation = HeteroData(), ("User", "rates", "Film")
    data["User"].num_nodes = data["Film"].num_nodes = 3
    data[relation].edge_index = torch.tensor([[0, 1, 2], [0, 1, 2]])
    LinkPredictor(steps=1, edge_type=relation).fit(data).save("model")
    write("film,user\n1,4\n")
    run("update model new.csv")
    assert pairs().keys() == {(0, 0), (1, 1), (2, 2), (4, 1)}
    assert {row["dst"] for row in run("recommend model 4 --format jsonl").rows} == {0, 2}
    write("film,user\n1,-1\n")
    assert "numbered from 0" in refused("update model new.csv")


def test_weights_must_match_the_model(run, refused, plays, model):
    write("user,artist,plays\nu0,a1,5\n")
    assert "has no weights" in refused("update model new.csv --weight plays")
    run("fit plays.csv --weight plays -o model --holdout 0 --steps 1")
    assert "--unweighted" in refused("update model new.csv")
    run("update model new.csv --weight plays")
    assert pairs()["u0", "a1"] == 5
    median = statistics.median_low(pairs().values())
    assert "weights add up" in run("update model new.csv --unweighted").err
    assert pairs()["u0", "a1"] == 5 + median


def test_dislikes_are_not_evaluated_as_likes(run, refused):
    Path("t.csv").write_text("user,item,w\nu1,a1,1\nu2,a2,-1\nu2,a3,1\n")
    run("fit t.csv --weight w -o model --steps 1")
    write("user,item,w\nu1,a2,-1\nu1,a3,1\n")
    assert "--weight" in refused("evaluate model new.csv")
    assert "sign_auc" in run("evaluate model new.csv --weight w --format jsonl").rows[0]


def test_evaluate_measures_and_counts_unknown_ids(run, model):
    ranked = model.recommend("u0", k=3)["dst"]
    write(f"artist,user\n{ranked[0]},u0\n{ranked[2]},u0\na1,nobody\nnothing,u1\n")
    result = run("evaluate model new.csv -k 2 --format jsonl --baseline resource_allocation")
    ours, baseline = result.rows
    assert (ours["recall@2"], ours["mrr@2"], ours["links"], ours["unknown_links"]) == (0.5, 1, 2, 2)
    assert baseline["scorer"] == "resource_allocation"
    assert "warning: Leaving out 2 of 4 links for unknown ids" in result.err


def test_evaluate_refuses_links_that_were_trained_on(run, refused, plays, model, frame):
    assert "trained on 600 of these 600 links" in refused("evaluate model plays.csv")
    run("fit plays.csv --no-bipartite -o model --holdout 0 --steps 1")
    write(f"{frame.artist[0]},u0\nu0,u1\n")
    assert "trained on 1 of" in refused("evaluate model new.csv --no-header")


def test_a_directed_update_finds_its_columns_in_any_order(run):
    write("fan,idol\nann,bo\nbo,cy\n")
    run("fit new.csv --src fan --dst idol --directed -o model --holdout 0 --steps 1")
    write("idol,fan\nann,cy\n")
    run("update model new.csv")
    assert set(pairs()) == {("ann", "bo"), ("bo", "cy"), ("cy", "ann")}


def test_an_update_that_is_run_again_adds_nothing_or_says_so(run, frame):
    frame.assign(day=1).to_csv("plays.csv", index=False)
    write("user,artist,plays,day\nu0,a1,50,2\n")
    run("fit plays.csv --weight plays --time day -o model --holdout 0 --steps 1")
    for _ in range(2):
        run("update model new.csv --weight plays --time day")
        assert pairs()["u0", "a1"] == 50

    run("fit plays.csv --weight plays -o untimed --holdout 0 --steps 1")
    run("update untimed new.csv --weight plays")
    assert "had 1 of" in run("update untimed new.csv --weight plays").err


def test_a_split_by_time_reports_known_and_new_users_apart(run, frame):
    # The last 40 plays are those of three newcomers, and one each of ten earlier users.
    late = (frame.index >= 570) | frame.index.isin(range(0, 100, 10))
    frame.assign(day=late.astype(int)).to_csv("plays.csv", index=False)
    result = run("fit plays.csv --time day --split time --holdout 0.0667 -o model --steps 1")
    assert "Measured 10 known and 3 new sources on 40 links" in result.err
    assert "known_recall" in result.out and "new_recall" in result.out


def test_a_night_without_links_changes_nothing(run, refused, model):
    Path("quiet.csv").write_text("user,artist\n")
    assert "no links" in run("update model quiet.csv").err
    assert LinkPredictor.load("model").recommend().equals(model.recommend())
    refused("evaluate model quiet.csv")
