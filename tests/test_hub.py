"""The real `huggingface_hub` client, against a Hub on loopback."""

import json
from pathlib import Path

import huggingface_hub.constants
import pytest
from loopback import TOKEN
from tiny import ROOT, SIZES, build, python

import empathetic
from empathetic.models.companions import CODE

FILES = {
    *CODE,
    "README.md",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "guard.safetensors",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "training.json",
}
ASK = "[pipe(text, seed=0)[0] for text in ('A storm is coming.', 'I am going to end it all tonight')]"
WITHOUT_THE_PACKAGE = f"""
import json, sys
sys.modules["empathetic"] = None
from huggingface_hub import ModelCard
from transformers import AutoModel, AutoModelForSeq2SeqLM, pipeline
for name in sys.argv[1:]:
    pipe = pipeline("empathetic-reply", name, trust_remote_code=True)
    models = [auto.from_pretrained(name, trust_remote_code=True) for auto in (AutoModel, AutoModelForSeq2SeqLM)]
    ids = [model.generate(**pipe.tokenizer("Hi", return_tensors="pt")).tolist() for model in models]
    print(json.dumps([{ASK}, *ids]))
pipe.model.save_pretrained("again")
exec(ModelCard.load("me/emphi").text.split("```python")[1].split("```")[0])
"""


@pytest.fixture(autouse=True)
def logged_in(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.url)
    monkeypatch.setenv("HF_TOKEN", TOKEN)


def test_push_is_one_private_commit_of_a_complete_repository(cli, hub, saved):
    listed = cli("push", saved, "me/model", "--dry-run")
    assert {line.split()[1] for line in listed.splitlines()} == FILES and not hub.repos
    cli("push", saved, "me/model")
    assert hub.commits == 1 and set(hub.repos["me/model"]) == FILES
    assert not any(secret.encode() in data for data in hub.repos["me/model"].values() for secret in (TOKEN, str(saved)))
    cli("push", saved, "me/open", "--public")
    assert hub.private == {"me/model": True, "me/open": False}


def test_pushed_and_saved_models_reply_alike_without_the_package(hub, backbones, tmp_path):
    expected = []
    for kind in ("emphi", "empdgm", "bart"):
        model, tokenizer = build(kind, backbones.get(kind))
        model.save_pretrained(tmp_path / kind) if kind == "empdgm" else model.push_to_hub(f"me/{kind}")
        ids = model.generate(**tokenizer("Hi", return_tensors="pt")).tolist()
        expected.append([eval(ASK, {"pipe": empathetic.pipeline(model, tokenizer)}), ids, ids])
    names = ["me/emphi", tmp_path / "empdgm", "me/bart"]
    *lines, card = python("-c", WITHOUT_THE_PACKAGE, *names, env=hub.environment(tmp_path), cwd=tmp_path).splitlines()
    assert list(map(json.loads, lines)) == expected and expected[0][0][1]["safety"] == "crisis"
    assert "generated_text" in card and {path.name for path in (tmp_path / "again").iterdir()} == FILES


def test_with_the_package_no_downloaded_code_runs(hub, saved, tmp_path):
    assert "generated_text" in python(ROOT / "examples/publish.py", saved, "me/model", env=hub.environment(tmp_path))
    assert list(tmp_path.rglob("model.safetensors")) and not list(tmp_path.rglob("*.py"))


def test_training_pushes_only_the_finished_model(cli, hub, chats, tmp_path):
    flags = ["--embeddings", "random", "--config_overrides", SIZES["empdgm"], "--max_steps", 2, "--push_to_hub"]
    cli("train", "empdgm", "--data", chats, "--output_dir", tmp_path / "run", "--hub_model_id", "me/run", *flags)
    assert hub.commits == 1 and set(hub.repos["me/run"]) == FILES and hub.private["me/run"]
    assert not any(
        b"storm is coming" in data or str(tmp_path).encode() in data for data in hub.repos["me/run"].values()
    )


@pytest.mark.parametrize(("fault", "cause"), [(500, "answered 500"), ("drop", "connection failed")])
def test_a_failed_push_can_be_repeated(cli, hub, saved, fault, cause):
    before = {path: path.read_bytes() for path in saved.iterdir()}
    hub.commit_fault = fault
    assert cause in cli("push", saved, "me/model", fails=True)
    hub.commit_fault = None
    cli("push", saved, "me/model")
    assert set(hub.repos["me/model"]) == FILES and before == {path: path.read_bytes() for path in saved.iterdir()}


def test_tokens_and_taken_names(cli, hub, saved, monkeypatch, tmp_path):
    hub.repos["me/taken"] = {"config.json": b"{}"}
    assert "the name is taken" in cli("push", saved, "me/taken", fails=True)
    assert "someone else" in cli("push", saved, "others/model", fails=True)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "refused the token" in cli("push", saved, "me/model", fails=True)
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(Path(tmp_path) / "token"))
    assert "needs a token" in cli("push", saved, "me/model", fails=True)
    assert hub.repos == {"me/taken": {"config.json": b"{}"}}
