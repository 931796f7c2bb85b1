"""Updates are in proportion, keep ids exact, and lose no write."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import graphs
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.cli.output import Sink
from pyg_jp.transforms import LinkSplit

PLAYS = graphs.plays(users=150, items=90).sample(frac=1, random_state=0)


def table(*rows, **options):
    return read_edges(
        pd.DataFrame(rows, columns=["user", "item", "n", "day"][: len(rows[0])]), **options
    )


def pairs(predictor):
    return set(predictor.links.to_frame()[["src", "dst"]].itertuples(index=False, name=None))


def test_work_grows_with_what_has_gathered():
    predictor, steps = LinkPredictor(embedding_dim=8).fit(read_edges(PLAYS[:1500])), []
    before = predictor.recommend()
    predictor.update(read_edges(PLAYS[1500:1501]))
    assert len(before.merge(predictor.recommend(), on=["src", "dst"])) > 0.98 * len(before)
    for start in range(1501, 1921, 20):
        steps.append(len(predictor.update(read_edges(PLAYS[start : start + 20])).history))
    assert steps[:4] == [0, 5, 0, 5] and steps.count(predictor.settings["max_steps"]) == 1


def test_links_can_be_replaced_and_removed():
    predictor = LinkPredictor(steps=4).fit(read_edges(PLAYS.assign(n=50), weight="n"))
    user, item = PLAYS.iloc[0]
    with pytest.warns(UserWarning, match="had 1 of these 2 links"):
        predictor.update(table((user, item, 20), ("u150", item, 50), weight="n"))
    assert predictor.links.weight.max() == 70
    assert (
        predictor.update(table((user, item, 20), weight="n"), replace=True).links.weight.min() == 20
    )
    predictor.remove(table((user, item), ("nobody", item)))
    assert pairs(predictor) == set(PLAYS[1:].itertuples(index=False, name=None)) | {("u150", item)}
    assert item in set(predictor.recommend(user, k=99).dst) and "nobody" not in predictor.ids[0]


def test_events_that_the_model_has_are_not_added_again(tmp_path):
    options = {"weight": "n", "time": "day"}
    predictor = LinkPredictor(steps=2).fit(read_edges(PLAYS.assign(n=50, day=5), **options))
    user, item = PLAYS.iloc[0]
    for day in (7, 9, 7, 3, 9, 3):
        predictor.update(table((user, item, 100, day), **options)).save(tmp_path / "model")
        predictor = LinkPredictor.load(tmp_path / "model")
    assert predictor.links.weight.max() == 350


def test_a_forgotten_user_is_gone_from_the_checkpoint(tmp_path):
    plays = pd.concat([PLAYS, pd.DataFrame({"user": "u-secret", "item": ["i1", "i2"]})])
    people = pd.DataFrame({"user": ["u1", "u-secret"], "name": ["ann", "rumpelstiltskin"]})
    data = read_edges(plays, src_features=people)
    predictor = LinkPredictor(steps=4).fit(data)
    predictor.save(tmp_path / "model")
    assert b"rumpel" in (tmp_path / "model").read_bytes()
    predictor.forget("u-secret").save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert b"u-secret" not in content and b"rumpel" not in content
    assert pairs(LinkPredictor.load(tmp_path / "model")) == set(map(tuple, PLAYS.to_numpy()))


@pytest.mark.parametrize("settings", [{"signals": ["embedding"]}, {"method": "lightgcn"}])
def test_an_embedding_alone_keeps_its_probabilities_after_forgetting(settings, tmp_path):
    train, val, _ = LinkSplit(0.1, 0.0)(read_edges(PLAYS))
    predictor = LinkPredictor(steps=20, embedding_dim=8, **settings).fit(train, val)
    items = predictor.ids[1]
    before = predictor.predict_proba("u2", items)
    predictor.forget("u1").save(tmp_path / "model")
    after = LinkPredictor.load(tmp_path / "model").predict_proba("u2", items)
    assert (after - before).abs().mean() < before.std() / 2


def test_threads_take_turns_while_serving_goes_on():
    predictor = LinkPredictor(steps=4, embedding_dim=8).fit(read_edges(PLAYS))

    def work(number):
        predictor.update(table((f"new{number}", f"fresh{number}")))
        return len(predictor.recommend("u1", k=3))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(12))) == [3] * 12
    assert predictor.links.num_links == len(PLAYS) + 12


def test_a_save_takes_in_what_someone_else_has_saved(tmp_path):
    path = tmp_path / "model"
    LinkPredictor(steps=2).fit(read_edges(PLAYS)).save(path)
    first, second = LinkPredictor.load(path), LinkPredictor.load(path)
    first.update(table(("a", "i1"))).save(path)
    second.update(table(("b", "i1"))).save(path)
    first.update(table(("c", "i1"))).save(path)
    assert LinkPredictor.load(path).ids[0][-3:] == ["a", "b", "c"]


def test_two_commands_at_once_lose_nothing(tmp_path):
    LinkPredictor(steps=2).fit(read_edges(PLAYS)).save(tmp_path / "model")
    runs = []
    for user in "ab":
        (tmp_path / user).write_text(f"user,item\n{user},i1\n")
        command = [sys.executable, "-m", "pyg_jp", "update", "model", user, "--steps", "30"]
        runs.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
    assert [run.wait() for run in runs] == [0, 0]
    assert set(LinkPredictor.load(tmp_path / "model").ids[0][-2:]) == {"a", "b"}


EDGES = [-(2**63), 2**53 + 1, 2**63 - 1, 2**63 + 12345, 2**64 - 1, 2**64 + 1, 10**30]
INTEGERS = st.integers(-5, 5) | st.sampled_from(EDGES)
TEXTS = st.text("07aé\xa0=-", min_size=1, max_size=3).map(lambda text: f"x{text}x")


@given(
    ids=st.lists(INTEGERS, min_size=4, max_size=6, unique=True)
    | st.lists(TEXTS, min_size=4, max_size=6, unique=True)
)
def test_ids_of_any_type_and_size_stay_exact(ids, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")
    first, later = (read_edges(pd.DataFrame({"user": p, "item": p})) for p in (ids[:2], ids[2:]))
    LinkPredictor(steps=1, embedding_dim=2).fit(first).update(later).save(folder / "model")
    predictor = LinkPredictor.load(folder / "model")
    result = predictor.recommend(ids * 9, k=9)[: len(ids) * (len(ids) - 1)]
    assert json.dumps(predictor.ids) == json.dumps([ids, ids])
    expected = sorted((str(u), str(v)) for u in ids for v in ids if u != v)
    readers = {
        "csv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
        "jsonl": lambda path: pd.DataFrame(
            map(json.loads, path.read_text().splitlines()), dtype=object
        ),
        "parquet": pd.read_parquet,
    }
    for suffix, read in readers.items():
        Sink(folder / f"out.{suffix}", None).write(result)
        back = read(folder / f"out.{suffix}")
        assert (
            sorted(zip(map(str, back.src.tolist()), map(str, back.dst.tolist()), strict=True))
            == expected
        )
    assert set(predictor.explain(ids[0], ids[0]).via.dropna()) == {ids[0]}


def test_a_change_of_mind_survives_a_second_run():
    options, (user, item) = {"weight": "n", "time": "day"}, PLAYS.iloc[0]
    predictor = LinkPredictor(steps=2).fit(read_edges(PLAYS.assign(n=30, day=5), **options))
    for _ in range(2):
        predictor.update(table((user, item, 30, 5), (user, item, -20, 6), **options))
        assert predictor.links.weight.min() == 10


def test_two_writers_may_forget_the_same_user(tmp_path):
    LinkPredictor(steps=2).fit(read_edges(PLAYS)).save(path := tmp_path / "model")
    first, second = LinkPredictor.load(path), LinkPredictor.load(path)
    first.forget("u1").save(path)
    second.forget("u1").update(table(("new", "i1"))).save(path)
    assert {"u1", "new"} & set(LinkPredictor.load(path).ids[0]) == {"new"}


def test_links_that_were_not_there_to_remove_are_counted():
    predictor = LinkPredictor(steps=1).fit(table(("a", "x"), ("a", "y"), ("b", "x")))
    with pytest.warns(UserWarning, match="Removing 1 of 3 links"):
        predictor.remove(table(("a", "y"), ("b", "y"), ("b", "z")))
    assert pairs(predictor) == {("a", "x"), ("b", "x")}


@pytest.mark.parametrize(
    "later", [[("a", "x", 0, 9)], [("a", "x", 7, 1)], [("a", "x", 1, 8), ("a", "x", -1, 9)]]
)
def test_an_update_adds_weights_as_a_fit_does(later):
    first, options = [("a", "x", 10, 1), ("b", "y", 1, 2)], {"weight": "n", "time": "day"}
    whole = LinkPredictor(steps=1).fit(table(*first, *later, **options))
    updated = LinkPredictor(steps=1).fit(table(*first, **options)).update(table(*later, **options))
    with pytest.warns(UserWarning, match=f"Skipping {len(later)} event"):
        updated.update(table(*later, **options))
    assert updated.links.to_frame().equals(whole.links.to_frame())


@pytest.mark.parametrize(("film", "old", "batches"), [(2571, 0, 1), (79132, 0, 50), (1196, 10, 1)])
def test_a_rising_film_reaches_about_as_many_lists_as_after_a_refit(mirror, film, old, batches):
    pairs = pd.read_csv(mirror / "movielens/ratings.csv", usecols=[0, 1])
    own = pairs[pairs.movieId == film]
    first, later = pd.concat([pairs.drop(own.index), own[:old]]), own[old : old + 140]
    updated = LinkPredictor().fit(read_edges(first))
    for number in range(batches):
        updated.update(read_edges(later[number::batches]))
    refit = LinkPredictor().fit(read_edges(pd.concat([first, later])))
    ours, theirs = ((one.recommend().dst == film).sum() for one in (updated, refit))
    assert not updated.history and 0.6 * theirs < ours < 1.5 * theirs
