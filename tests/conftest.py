import json
import os

import pytest
from hypothesis import settings
from loopback import Hub, serving
from tiny import CONVERSATIONS, KINDS, build, save_backbone

from empathetic_cli.main import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not os.environ.get("EMPATHETIC_DATA"):
        pytest.skip("EMPATHETIC_DATA does not name the corpora's folder")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    return {kind: save_backbone(kind, tmp_path_factory.mktemp("backbones") / kind) for kind in ("bart", "t5")}


@pytest.fixture(scope="session", params=KINDS)
def tiny(request, backbones):
    """Each architecture, with random weights, and its tokenizer. Tests must not change it."""
    return build(request.param, backbones.get(request.param))


@pytest.fixture(scope="session")
def emphi():
    return build("emphi")


@pytest.fixture(scope="session")
def empdgm():
    return build("empdgm")


@pytest.fixture(scope="session")
def saved(emphi, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    emphi[0].save_pretrained(folder)
    return folder


@pytest.fixture
def chats(tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in CONVERSATIONS))
    return path


@pytest.fixture
def hub():
    hub = Hub()
    with serving(hub.answer) as hub.url:
        yield hub


@pytest.fixture
def cli(capfd):
    """Runs a command. Gives its standard output, or with `fails=True` its one line of error."""

    def run(*args, fails=False):
        capfd.readouterr()
        status = main([str(arg) for arg in args])
        out, err = capfd.readouterr()
        assert status == int(fails), err
        if not fails:
            return out
        assert err.splitlines()[-1].startswith("empathetic: error:") and "Traceback" not in err
        return err.splitlines()[-1]

    return run
