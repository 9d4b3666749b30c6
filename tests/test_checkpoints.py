import copy
import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file
from tiny import EXAMPLES, ROOT, arguments, batch_for, same_weights
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

import empathetic
from empathetic.hub.bundled import FOLDER, MODELS
from empathetic.hub.records import card_for, read_record
from empathetic.models import companions
from empathetic.models.cards import model_card

FIXTURES = sorted((Path(__file__).parent / "checkpoints").glob("*/*"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForSeq2SeqLM])
def test_save_and_load(tiny, tmp_path, auto):
    tiny[0].save_pretrained(tmp_path / "first")
    auto.from_pretrained(tmp_path / "first").save_pretrained(tmp_path / "second")
    model, tokenizer = auto.from_pretrained(tmp_path / "second"), AutoTokenizer.from_pretrained(tmp_path / "second")
    assert type(model) is type(tiny[0])
    assert torch.equal(model(**batch_for(model, tokenizer)).logits, tiny[0](**batch_for(*tiny)).logits)
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in (tmp_path / "second").iterdir())


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_checkpoints_of_every_format_still_open(fixture):
    model, tokenizer = empathetic.load(fixture)
    expected = load_file(fixture / "expected.safetensors")
    inputs = tokenizer("I failed my exam.", return_tensors="pt")
    logits = model(**inputs, decoder_input_ids=expected["decoder_input_ids"]).logits
    torch.testing.assert_close(logits, expected["logits"], atol=1e-3, rtol=1e-3)


def test_there_is_a_fixture_for_each_architecture():
    assert {path.name for path in FIXTURES} == {"emphi", "empdgm", "bart", "t5"}


def test_all_of_the_code_ships():
    assert set(companions.CODE) == {path.name for path in companions.HERE.glob("*.py")} - {"__init__.py"}


def test_a_newer_format_is_refused(cli, folder):
    edit_config(folder, format_version=2)
    assert "Upgrade" in cli("reply", "Hi", "--model", folder, fails=True)


def test_missing_damaged_and_pickled_weights_are_refused(cli, folder):
    path = folder / "model.safetensors"
    weights = {name: value.clone() for name, value in load_file(path).items()}
    save_file({name: value for name, value in weights.items() if name != "prior.outer.bias"}, path)
    assert "lacks 1 of the model's weights, such as prior.outer.bias" in cli(
        "reply", "Hi", "--model", folder, fails=True
    )
    path.write_bytes(path.read_bytes()[:-100])
    assert "damaged or cut short" in cli("reply", "Hi", "--model", folder, fails=True)
    path.unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    assert "model.safetensors" in cli("reply", "Hi", "--model", folder, fails=True)
    assert "no model at" in cli("reply", "Hi", "--model", folder / "nothing", fails=True)


def test_weights_of_another_shape_are_refused(cli, folder):
    edit_config(folder, head_size=9)
    assert "shape" in cli("reply", "Hi", "--model", folder, fails=True)


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    """A folder that holds only what one step trained, and the model that the run ended with."""
    folder = tmp_path_factory.mktemp("adapter")
    args = arguments("emphi-base", folder, max_steps=1, warmup_steps=0, eval_strategy="no")
    model, tokenizer = empathetic.new_model(EXAMPLES, args)
    empathetic.train(model, tokenizer, {"train": EXAMPLES}, args)
    return folder, model


def test_an_adapter_goes_only_on_its_own_backbone(tmp_path, backbones, adapter):
    folder = shutil.copytree(adapter[0], tmp_path / "base")
    edit_config(folder, backbone=backbones["bart"], backbone_revision=None)
    with pytest.raises(OSError, match="trained on other weights"):
        AutoModel.from_pretrained(folder)
    with pytest.raises(OSError, match=r"hf download facebook/bart-base.*`emphi` works offline"):
        AutoModel.from_pretrained(adapter[0], local_files_only=True, cache_dir=tmp_path)


def test_an_adapter_opens_from_a_checkpoint_in_the_middle_of_a_run(adapter):
    model, tokenizer = empathetic.load(adapter[0] / "checkpoint-1")
    batch = batch_for(model, tokenizer)
    torch.testing.assert_close(model(**batch).loss, adapter[1](**batch).loss, atol=0.01, rtol=0)


def test_an_adapter_is_small_and_is_saved_again_merged(tmp_path, adapter):
    model, _ = empathetic.load(adapter[0])
    assert same_weights(model, adapter[1]) and (adapter[0] / "model.safetensors").stat().st_size < 10e6
    model.save_pretrained(tmp_path / "merged")
    loaded, _ = empathetic.load(tmp_path / "merged", local_files_only=True, cache_dir=tmp_path)
    assert same_weights(loaded, model) and loaded.record == model.record


@pytest.mark.parametrize("name", MODELS)
def test_a_bundled_card_agrees_with_its_checkpoint(name):
    card, scores = ModelCard.load(ROOT / f"model_cards/{name}.md"), read_record(FOLDER / name)["scores"]
    assert (
        card.text.split("The code was run")[0]
        == ModelCard(card_for(FOLDER / name).decode()).text.split("The code was run")[0]
    )
    assert len(card.data.eval_results) > 3
    for result in card.data.eval_results:
        assert result.metric_value == scores[result.metric_type]
        assert f"| {result.metric_name} | {result.metric_value:.4g} |" in card.text
    assert card.data.license == ("cc-by-4.0" if name == "empdgm" else "cc-by-nc-4.0")
    exec(card.text.split("```python")[1].split("```")[0], {})


def test_scores_do_not_outlive_the_weights(tmp_path):
    model, _ = empathetic.load("emphi")
    model.save_pretrained(tmp_path)
    assert ModelCard.load(tmp_path / "README.md").data.eval_results
    with torch.no_grad():
        model.prior.outer.bias += 1e-3
    model.save_pretrained(tmp_path)
    assert not ModelCard.load(tmp_path / "README.md").data.eval_results and "scores" not in read_record(tmp_path)


def test_an_edited_card_is_kept(emphi, folder, tmp_path):
    edited = (folder / "README.md").read_text().replace("## Use", "Mine.\n\n## Use")
    (folder / "README.md").write_text(edited)
    emphi[0].save_pretrained(folder)
    AutoModel.from_pretrained(folder).save_pretrained(tmp_path / "copy")
    assert (folder / "README.md").read_text() == (tmp_path / "copy/README.md").read_text() == edited


def test_a_users_label_stays_text_in_the_card(emphi):
    config = copy.deepcopy(emphi[0].config)
    config.emotions = ["<img src=x>", "[a](b)"]
    assert b"Emotions: &#60;img src&#61;x&#62;, &#91;a&#93;&#40;b&#41;." in model_card(config, {})


def test_the_weights_stay_within_their_budget():
    assert sum(path.stat().st_size for path in (ROOT / "src").rglob("*.safetensors")) < 60e6
