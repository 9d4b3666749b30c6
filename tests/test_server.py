import json
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from loopback import started
from tiny import ROOT, STORIES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(log.parent)}
    with log.open("w") as file, started(ROOT / "examples/serve.py", stdout=file, stderr=file, env=environment) as url:
        yield url, log


def post(server, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with build_opener(ProxyHandler({})).open(f"{server[0]}/reply", data) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        with error:
            return error.code, json.load(error)["detail"]


def test_replies_under_load_equal_those_given_alone_and_are_not_logged(server):
    asks = [{"messages": story, "seed": seed} for story in STORIES for seed in range(8)]
    alone = [post(server, ask) for ask in asks]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda ask: post(server, ask), asks)) == alone
    assert {status for status, _ in alone} == {200} and "storm" not in server[1].read_text()


def test_the_guard(server):
    assert (
        post(server, {"messages": [{"role": "user", "content": "I am going to end it all tonight"}]})[1][0]["safety"]
        == "crisis"
    )


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "Invalid JSON"),
        (b"[" * 5000, 422, "Invalid JSON"),
        ({}, 422, "messages: Field required"),
        ({"messages": []}, 422, "no message from the user"),
        ({"messages": ["a", "b"]}, 422, "needs a `role`"),
        ({"messages": "Hi", "guard": False}, 422, "guard: Extra"),
        ({"messages": "Hi", "intent": "x"}, 422, "Unknown intent"),
        ({"messages": "x" * 1_000_001}, 413, "1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_its_cause(server, body, status, cause):
    found, detail = post(server, body)
    assert found == status and cause in detail
