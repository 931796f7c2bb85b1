"""Files that the last release with format version 2 wrote, with the answers that it gave.

Weights of 0 were raised to 0.25 before saving, so that every term counts in the scores.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from graphs import tastes

from pyg_jp import LinkPredictor

FOLDER = Path(__file__).with_name("version2")
PINNED = json.loads((FOLDER / "scores.json").read_text())


@pytest.mark.parametrize("name", PINNED)
def test_it_opens_with_the_same_answers_and_saves_again(name, tmp_path):
    LinkPredictor.load(FOLDER / name).save(tmp_path / "again")
    pinned, close = PINNED[name], {"rel": 1e-4, "abs": 1e-4}
    for path in (FOLDER / name, tmp_path / "again"):
        predictor = LinkPredictor.load(path)
        src, dst = predictor.ids
        scores = [s for one in (*src[:2], src[-1]) for s in predictor.score(one, dst).tolist()]
        assert scores == pytest.approx(pinned["scores"], **close)
        served = predictor.recommend(history=dst[:3], k=5).score.tolist()
        assert served == pytest.approx(pinned["history"], **close)
        assert predictor.blend == pytest.approx(pinned["blend"])
        links = predictor.links.to_frame()
        assert len(links) == pinned["links"]
        assert links.iloc[:, 2:3].to_numpy().sum() == pinned["total"]


def test_an_interrupted_fit_resumes(tmp_path):
    path, steps = shutil.copy(FOLDER / "interrupted", tmp_path / "model"), []
    LinkPredictor(embedding_dim=4, neighbours=8, steps=8).fit(
        tastes(users=30, items=24), checkpoint=path, resume=True, callback=steps.append
    )
    assert [row["step"] for row in steps] == [5, 6, 7, 8]


@pytest.mark.parametrize("name", PINNED)
@pytest.mark.parametrize("steps", [0, None])
def test_it_is_updated_and_saved(name, steps, tmp_path):
    predictor = LinkPredictor.load(FOLDER / name)
    old = predictor.links
    new = predictor.recommend(predictor.ids[0][0], k=1).iloc[0]
    index = torch.stack([old.src.rows(new.src), old.dst.rows(new.dst)])
    like = old.likes().select(torch.tensor([0]))
    later = replace(like, index=index).to_data()
    predictor.update(later, steps).save(tmp_path / "model")
    loaded = LinkPredictor.load(tmp_path / "model")
    assert loaded.links.num_links == old.num_links + 1 and loaded.links.contains(index).all()
    assert loaded.recommend().equals(predictor.recommend())
