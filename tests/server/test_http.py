"""A real server process answers as the model does in Python."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from pyg_jp.checkpoints.file import checksum_of


def assert_rows(response, expected):
    assert response.status_code == 200, response.text
    rows = json.loads(response.text, parse_constant=pytest.fail)  # NaN is not JSON.
    wanted = json.loads(expected.to_json(orient="records"))
    assert rows == [pytest.approx(row, abs=1e-4) for row in wanted]


def health_once(client, condition):
    deadline = time.monotonic() + 60
    while not condition(health := client.get("/health").json()):
        assert time.monotonic() < deadline, health
        time.sleep(0.01)
    return health


@pytest.mark.parametrize(
    ("query", "keywords"),
    [
        ("src=7", {"src": 7}),
        ("src=7&k=3", {"src": 7, "k": 3}),
        ("src=7&k=1000", {"src": 7, "k": 1000}),
        ("src=7&src=2,3", {"src": [7, 2, 3]}),
        ("src=7&known=true&novelty=0.5", {"src": 7, "known": True, "novelty": 0.5}),
        ("src=0&exclude=i1,i4,gone", {"src": 0, "exclude": ["i1", "i4"]}),
        ("src=0&candidates=Earth, Wind", {"src": 0, "candidates": ["Earth, Wind"]}),
        ("src=0&k=45&columns=year", {"src": 0, "k": 45, "columns": ["year"]}),
        ("history=i1&history=i4", {"history": ["i1", "i4"]}),
    ],
)
def test_get_recommend(client, model, query, keywords):
    assert_rows(client.get(f"/recommend?{query}"), model.recommend(**keywords))


@pytest.mark.parametrize(
    "body",
    [
        {"src": 7, "k": 2},
        {"src": [1, 2], "exclude": {"1": ["i1", "i4", "i7"]}},
        {"src": 1, "candidates": []},
        {"src": 1, "candidates": [f"i{n}" for n in range(20_000)]},
        {"history": {"i1": 5, "i3": 0.5}},
        {"history": []},
    ],
)
def test_post_recommend(client, model, body):
    assert_rows(client.post("/recommend", json=body), model.recommend(**body))


def test_similar(client, model):
    assert_rows(client.get("/similar?ids=i1&k=4"), model.similar("i1", 4))
    assert_rows(client.get("/similar?ids=1,2&node_type=User"), model.similar([1, 2], 10, "user"))


@pytest.mark.parametrize(("src", "dst"), [([1], ["i1"]), ([1], ["i1", "i3"]), ([1, 2], ["i1"] * 2)])
def test_score(client, model, src, dst):
    pairs = pd.DataFrame(zip(itertools.cycle(src), dst), columns=["src", "dst"])
    expected = pairs.assign(score=model.score(src, dst).numpy())
    assert_rows(client.get("/score", params={"src": src, "dst": dst}), expected)
    assert_rows(client.post("/score", json={"src": src, "dst": dst}), expected)


@pytest.mark.parametrize(
    ("target", "body", "status", "cause"),
    [
        ("/recommend?src=999", None, 404, "999"),
        ("/recommend?src=007", None, 404, "007"),
        ("/recommend?src=", None, 404, "''"),
        (f"/recommend?src={10**30}", None, 404, str(10**30)),
        ("/recommend?src=1,nobody", None, 404, "nobody"),
        ("/recommend?history=i1,nothing", None, 404, "nothing"),
        ("/similar?ids=nothing", None, 404, "nothing"),
        ("/score?src=1&dst=nothing", None, 404, "nothing"),
        ("/recommend", None, 422, "give src"),
        ("/recommend", {"src": None, "k": 1}, 422, "give src"),
        ("/recommend", {"src": []}, 422, "1 to 1,000 ids"),
        ("/recommend", {"features": {}}, 422, "features"),
        ("/recommend?user=1", None, 422, "unknown parameter 'user'"),
        ("/similar?id=i1", None, 422, "unknown parameter 'id'"),
        ("/recommend?src=1&k=0", None, 422, "k: "),
        ("/recommend?src=1&k=1001", None, 422, "1000"),
        ("/recommend?src=1&k=1&k=2", None, 422, "k: "),
        ("/recommend?src=1&novelty=nan", None, 422, "novelty"),
        ("/recommend?src=1&history=i1", None, 422, "history"),
        ("/recommend?src=1&columns=price", None, 422, "price"),
        ("/recommend?src=%ff", None, 422, "utf-8"),
        ("/recommend?k=3", {"src": 1}, 422, "JSON body"),
        ("/recommend", {"src": True}, 422, "src: "),
        ("/recommend", {"src": 1, "k": True}, 422, "k: "),
        ("/recommend", {"history": [["i1"]]}, 422, "flat list"),
        ("/recommend", {"history": {"i1": "much"}}, 422, "a number"),
        ("/recommend", {"src": [1] * 1001}, 422, "1,000"),
        ("/similar", {"ids": ["i1"] * 101, "k": 1000}, 422, "1 to 100 ids"),
        ("/recommend", {"src": 1, "exclude": {"1": [0] * 50_000}}, 422, "50,000"),
        ("/recommend", [1], 422, "object"),
        ("/similar?ids=1&node_type=shop", None, 422, "shop"),
        ("/score?src=1", None, 422, "dst"),
        ("/score?src=1,2&dst=i1,i3,i4", None, 422, "2 src and 3 dst"),
    ],
)
def test_a_refusal_names_its_cause(client, target, body, status, cause):
    response = client.get(target) if body is None else client.post(target, json=body)
    assert response.status_code == status and cause in response.json()["detail"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 100_000, rb'{"src": "\ud800"}'])
def test_a_body_that_is_not_json_is_refused(client, body):
    response = client.post("/recommend", content=body)
    assert response.status_code == 422 and "JSON" in response.json()["detail"]


@pytest.mark.parametrize(("size", "status"), [(2**20, 200), (2**20 + 1, 413)])
def test_the_size_of_a_body_is_limited(client, size, status):
    body = b'{"src": 1}'.ljust(size)
    chunks = (body[start : start + 50_000] for start in range(0, size, 50_000))
    for content in (body, chunks):
        assert client.post("/recommend", content=content).status_code == status


def test_precomputed_lists_are_the_models_own(client, model):
    users = model.ids[0]
    health_once(client, lambda health: health["precomputed"] == len(users))
    for user, k in zip(users, itertools.cycle([1, 10, 20, 21])):
        assert_rows(client.get(f"/recommend?src={user}&k={k}"), model.recommend(user, k))


def test_concurrent_clients_each_get_their_own_answer(client, model):
    # These lists are longer than the precomputed ones, and some of the users are unknown.
    asked = [(user % 70, 21 + user % 4) for user in range(100)]
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(client.get, [f"/recommend?src={u}&k={k}" for u, k in asked]))
    for (user, k), response in zip(asked, responses, strict=True):
        if user in model.ids[0]:
            assert_rows(response, model.recommend(user, k))
        else:
            assert response.status_code == 404 and str(user) in response.text


def test_serving_writes_nothing(client, path):
    before = path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns
    health = client.get("/health").json()
    assert (health["path"], health["checksum"]) == (str(path), checksum_of(path))
    assert client.get("/recommend?history=i1").status_code == 200
    assert (path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns) == before
    assert list(path.parent.iterdir()) == [path]


def test_replacing_the_checkpoint_fails_no_request(client, path, model, other_model):
    done = threading.Event()

    def ask(k):
        lists = set()
        while not done.is_set():
            response = client.get(f"/recommend?src=7&k={k}").raise_for_status()
            lists.add(tuple(row["dst"] for row in response.json()))
        assert lists and lists <= {tuple(one.recommend(7, k).dst) for one in (model, other_model)}

    with ThreadPoolExecutor(2) as pool:
        clients = pool.map(ask, [5, 25])
        try:
            for new in [other_model, model] * 2:
                new.save(path, overwrite=True)
                health_once(client, lambda health: health["checksum"] == checksum_of(path))
                assert_rows(client.get("/recommend?src=7"), new.recommend(7))
        finally:
            done.set()
        list(clients)


@pytest.mark.parametrize("fault", ["cut", "flipped", "missing"])
def test_a_bad_checkpoint_leaves_the_old_model_serving(client, path, model, fault):
    whole, checksum = path.read_bytes(), checksum_of(path)
    if fault == "missing":
        path.unlink()
    else:
        path.write_bytes(whole[:-9] if fault == "cut" else whole[:-1] + bytes([whole[-1] ^ 1]))
    try:
        health = health_once(client, lambda health: health["status"] == "stale")
        assert health["checksum"] == checksum
        assert ("no checkpoint" if fault == "missing" else "damaged") in health["error"]
        assert_rows(client.get("/recommend?src=7&k=30"), model.recommend(7, 30))
    finally:
        path.write_bytes(whole)
    assert health_once(client, lambda health: health["status"] == "ok")["error"] is None
