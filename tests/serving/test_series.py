"""A pandas Series as a history holds ids, or maps them to ratings."""

import graphs
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, read_edges

PLAYS = graphs.plays()
FRAME = pd.DataFrame({"userId": PLAYS.user, "movieId": PLAYS.item.str[1:].astype(int)})
FRAME["rating"] = 1 + FRAME.index % 5
#: Its row numbers and its ratings are ids of films too.
VISITOR = pd.DataFrame({"movieId": [9, 7, 12], "rating": [5, 1, 4]}, index=[3, 8, 20])
IDS, RATINGS = [9, 7, 12], {9: 5, 7: 1, 12: 4}


@pytest.fixture(scope="module", params=[int, str])
def predictor(request):
    data = read_edges(FRAME.astype({"movieId": request.param}), rating="rating")
    return LinkPredictor(steps=4, embedding_dim=8).fit(data)


@pytest.mark.parametrize(
    ("series", "meant"),
    [
        (VISITOR.movieId, IDS),
        (VISITOR.movieId.rename("film"), IDS),
        (VISITOR.set_index("rating").movieId, IDS),
        (pd.Series(IDS), IDS),
        (pd.Series(IDS, index=[100, 200, 300]), IDS),
        (pd.Series(["9", "7", "12"], index=[3, 8, 20]), IDS),
        (pd.Series([], dtype=float), []),
        (VISITOR.set_index("movieId").rating, RATINGS),
        (VISITOR.set_index("movieId").rating.rename(None), RATINGS),
        (VISITOR.set_index("movieId").rating.rename_axis("film"), RATINGS),
        (pd.Series({"9": 4.5, "7": 1}), {9: 4.5, 7: 1}),
        (pd.Series({"9": 500, "7": -1}), {9: 500, 7: -1}),
    ],
)
def test_a_series_is_read_as_it_is_meant(predictor, series, meant):
    pd.testing.assert_frame_equal(
        predictor.recommend(history=series), predictor.recommend(history=meant)
    )


@pytest.mark.parametrize(
    "series", [pd.Series(RATINGS), pd.Series(RATINGS, name="rating"), pd.Series({1: 4.5, 3: 2})]
)
def test_a_series_that_could_be_either_is_refused(predictor, series):
    with pytest.raises(ValueError, match=r"its index or its values.*to_dict\(\).*tolist\(\)"):
        predictor.recommend(history=series)
