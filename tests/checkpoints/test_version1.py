"""Files that release 0.1.0 wrote, with the scores that it gave."""

import json
import shutil
from pathlib import Path

import pytest

from pyg_jp import LinkPredictor

FOLDER = Path(__file__).with_name("version1")
SCORES = json.loads((FOLDER / "scores.json").read_text())


@pytest.mark.parametrize("name", SCORES)
def test_it_opens_with_the_same_scores_and_saves_again(name, tmp_path):
    LinkPredictor.load(FOLDER / name).save(tmp_path / "again")
    for path in (FOLDER / name, tmp_path / "again"):
        predictor = LinkPredictor.load(path)
        src, dst = predictor.ids
        scores = [score for one in src[:2] for score in predictor.score(one, dst).tolist()]
        assert scores == pytest.approx(SCORES[name], rel=1e-4, abs=1e-7)
        assert predictor.settings["signals"] == ("embedding",)


def test_an_interrupted_fit_resumes(tmp_path):
    path = shutil.copy(FOLDER / "interrupted", tmp_path / "model")
    stored, steps = LinkPredictor.load(path), []
    LinkPredictor(embedding_dim=4, steps=8).fit(
        stored.links.to_data(), checkpoint=path, resume=True, callback=steps.append
    )
    assert [row["step"] for row in steps] == [5, 6, 7, 8]
