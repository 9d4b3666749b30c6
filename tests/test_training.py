import copy
import json
import os

import pytest
import torch
from tiny import EXAMPLES, REPLIES, ROOT, SIZES, STORIES, arguments, batch_for, inputs_for, python, same_weights
from transformers import AutoModel, TrainerCallback

import empathetic
from empathetic.models.layers import WORDS_AT_ONCE, log_probs_by_blocks
from empathetic.training.building import parse_overrides
from empathetic.training.embeddings import fill_embeddings
from empathetic.training.optimizer import Fp32Muon
from empathetic.training.recipes import recipe_defaults

DATA = {"train": EXAMPLES, "validation": EXAMPLES[:4]}
RECIPES = ("emphi", "empdgm", "emphi-base")


class Interrupt(TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        if state.global_step == 7:
            raise KeyboardInterrupt


class DiscriminatorWatch(TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_step_begin(self, args, state, control, model, **_):
        self.before = copy.deepcopy(model.discriminator)

    def on_step_end(self, args, state, control, model, **_):
        self.steps += [] if same_weights(self.before, model.discriminator) else [state.global_step]


def run(recipe, folder, callbacks=(), overrides="", **changes):
    steps = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 4, "save_steps": 4, "logging_steps": 4}
    args = arguments(recipe, folder, overrides, **{"max_steps": 12, "per_device_train_batch_size": 4} | steps | changes)
    model, tokenizer = empathetic.new_model(EXAMPLES, args)
    return model, tokenizer, empathetic.train(model, tokenizer, DATA, args, callbacks=list(callbacks))


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_run_equals_an_unbroken_one_with_the_same_seed(recipe, tmp_path, backbones):
    extra = {"backbone": backbones["bart"]} if recipe == "emphi-base" else {"overrides": "hidden_size=64"}  # for Muon
    unbroken, *_ = run(recipe, tmp_path / "a", **extra)
    with pytest.raises(KeyboardInterrupt):
        run(recipe, tmp_path / "b", [Interrupt()], **extra)
    with pytest.raises(FileExistsError, match="resume_from_checkpoint"):
        run(recipe, tmp_path / "b", **extra)
    assert same_weights(run(recipe, tmp_path / "b", resume_from_checkpoint="last", **extra)[0], unbroken)
    assert same_weights(AutoModel.from_pretrained(tmp_path / "b"), unbroken)
    assert not same_weights(run(recipe, tmp_path / "c", seed=1, **extra)[0], unbroken)


@pytest.mark.parametrize("recipe", RECIPES[:2])
def test_accumulation_gives_about_one_batchs_gradient(recipe, tmp_path):
    def norm(name, size):
        settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 12 // size}
        trainer = run(
            recipe, tmp_path / name, overrides="dropout=0,word_dropout=0", max_steps=1, logging_steps=1, **settings
        )[2]
        return trainer.state.log_history[0]["grad_norm"]

    assert norm("halves", 6) == pytest.approx(norm("whole", 12), rel=0.15)


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_in_fp32_takes_the_stock_steps(shape):
    def trained(kind):
        torch.manual_seed(0)
        matrix = torch.nn.Parameter(torch.randn(shape))
        optimizer = kind([matrix], 0.1, 0.5, adjust_lr_fn="match_rms_adamw")
        for _ in range(4):
            matrix.grad = torch.randn(shape)
            optimizer.step()
        return matrix

    torch.testing.assert_close(trained(Fp32Muon), trained(torch.optim.Muon), atol=5e-3, rtol=0)


@pytest.mark.parametrize("bias", [True, False])
def test_the_loss_by_blocks_of_words_is_the_cross_entropy(bias):
    torch.manual_seed(0)
    head, states = torch.nn.Linear(8, 2 * WORDS_AT_ONCE + 5, bias), torch.randn(4, 8, requires_grad=True)
    targets, wanted = (
        torch.tensor([0, WORDS_AT_ONCE, WORDS_AT_ONCE, head.out_features - 1]),
        [states, *head.parameters()],
    )
    ours = -log_probs_by_blocks(head, states, targets)
    stock = torch.nn.functional.cross_entropy(head(states), targets, reduction="none")
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss.sum(), wanted)) for loss in (ours, stock)))


@pytest.mark.parametrize("backbone", [None, "t5"])
def test_a_tiny_model_overfits_and_obeys_the_intent(tmp_path, backbones, backbone):
    extra = {"backbone": backbones[backbone], "full_finetuning": True} if backbone else {"overrides": "hidden_size=48"}
    settings = {"max_steps": 200, "learning_rate": 0.03, "eval_strategy": "no", "save_strategy": "no"}
    model, tokenizer, trainer = run("emphi-base" if backbone else "emphi", tmp_path, **settings, **extra)
    for intent, reply in REPLIES.items():
        written = model.generate(**inputs_for(tokenizer), intent=intent)
        assert tokenizer.batch_decode(written, skip_special_tokens=True) == [reply] * len(STORIES)
    assert {"reply_loss", "intent_loss", "emotion_loss", "copy_loss"} <= trainer.state.log_history[0].keys()
    borrowed = ["borrowed_loss" in entry for entry in trainer.state.log_history]
    assert borrowed[0] == bool(backbone) and not any(borrowed[1:])  # only in the first epoch


@pytest.mark.parametrize("backbone", ["bart", "t5"])
def test_a_new_model_starts_as_its_backbone(backbones, backbone):
    model, tokenizer = empathetic.new_model(EXAMPLES, arguments("emphi-base", backbone=backbones[backbone]))
    words, (start, prefix) = [5, 6, 7], {"bart": ([2], [1, 2]), "t5": ([], [])}[backbone]
    ours = model.eval()(torch.tensor([[*words, model.config.user_role_id]]), decoder_input_ids=torch.tensor([words]))
    theirs = model.network.backbone(
        torch.tensor([[*start, *words, tokenizer.eos_token_id]]), decoder_input_ids=torch.tensor([prefix + words])
    )
    torch.testing.assert_close(model.get_output_embeddings()(ours.last_hidden_state), theirs.logits[:, len(prefix) :])


@pytest.mark.parametrize("backbone", ["bart", "t5"])
def test_the_merged_adapter_is_the_model_that_was_trained(tmp_path, backbones, backbone):
    model, tokenizer, trainer = run("emphi-base", tmp_path, backbone=backbones[backbone], learning_rate=0.02)
    batch = batch_for(model, tokenizer)
    torch.testing.assert_close(model(**batch).logits, trainer.model.eval()(**batch).logits, atol=0.03, rtol=0.01)
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())


@pytest.mark.parametrize("recipe", RECIPES)
def test_bf16(recipe, tmp_path, backbones):
    extra = {"backbone": backbones["bart"]} if recipe == "emphi-base" else {}
    scores = [run(recipe, tmp_path / str(flag), bf16=flag, **extra)[2].state.best_metric for flag in (False, True)]
    assert scores[0] != scores[1] and scores[0] == pytest.approx(scores[1], rel=0.1)


def test_the_discriminator_moves_only_at_its_own_steps(tmp_path):
    plain, accumulating, resumed = (DiscriminatorWatch() for _ in range(3))
    trainer = run("empdgm", tmp_path / "a", [plain])[2]
    run("empdgm", tmp_path / "b", [accumulating], gradient_accumulation_steps=2, per_device_train_batch_size=2)
    with pytest.raises(KeyboardInterrupt):
        run("empdgm", tmp_path / "c", [Interrupt()])
    run("empdgm", tmp_path / "c", [resumed], resume_from_checkpoint="last")
    assert plain.steps == accumulating.steps == resumed.steps == [5, 10]
    losses = {f"{name}_loss" for name in ("reply", "emotion", "adversarial", "reconstruction", "discriminator")}
    assert losses | {"discriminator_accuracy"} <= set().union(*trainer.state.log_history)


def test_other_periods(tmp_path):
    watch = DiscriminatorWatch()
    run("empdgm", tmp_path, [watch], generator_period=2, discriminator_period=3)
    assert watch.steps == [3, 6, 9, 12]


def test_early_stopping(tmp_path):
    assert (
        run("empdgm", tmp_path, learning_rate=0.0, max_steps=100, early_stopping_patience=2)[2].state.global_step == 12
    )


def test_a_nan_stops_the_run_and_the_checkpoint_stays(tmp_path):
    class Poison(TrainerCallback):
        def on_save(self, args, state, control, model, **_):
            model.lm_head.bias.data.fill_(torch.nan)

    with pytest.raises(FloatingPointError, match="reply loss is not a number at step 5"):
        run("empdgm", tmp_path, [Poison()])
    assert AutoModel.from_pretrained(tmp_path / "checkpoint-4").lm_head.bias.isfinite().all()


def test_two_processes_end_with_the_same_weights(chats, tmp_path):
    (tmp_path / "spy.py").write_text(f"""
import runpy, empathetic
from empathetic.models.loading import weights_digest
train = empathetic.AdversarialTrainer.train
def spy(self, *args):
    train(self, *args)
    with open(f"rank-{{self.args.process_index}}", "w") as file:
        print(self.args.world_size, weights_digest(self.model), file=file)
empathetic.AdversarialTrainer.train = spy
runpy.run_path({str(ROOT / "examples/train.py")!r}, run_name="__main__")
""")
    launch = "-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port 0 spy.py empdgm"
    flags = "--max_steps 6 --per_device_train_batch_size 2 --embeddings random --save_strategy no --output_dir out"
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""}
    python(
        *launch.split(),
        *flags.split(),
        "--data",
        chats,
        "--config_overrides",
        SIZES["empdgm"],
        cwd=tmp_path,
        env=environment,
    )
    first, second = ((tmp_path / f"rank-{rank}").read_text() for rank in (0, 1))
    assert first == second and first.startswith("2 ")


def test_the_command_trains_on_own_labels_with_no_corpus_and_never_overwrites(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("EMPATHETIC_DATA", str(tmp_path / "nothing"))
    command = ["train", "--data", ROOT / "examples/helpline.csv", "--output_dir", tmp_path, "--embeddings", "random"]
    command += ["--config_overrides", SIZES["emphi"], "--max_steps", 2]
    cli(*command)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["intents"], config["emotions"]) == (["Offering", "Reflecting"], ["angry", "anxious", "lonely"])
    assert config["keywords"]["Reflecting"][0] == "sounds"
    assert (
        json.loads(cli("reply", "Hi", "--model", tmp_path, "--intent", "reflecting", "--json"))["intent"]
        == "Reflecting"
    )
    assert "holds a finished model" in cli(*command, fails=True)
    cli(*command, "--overwrite")
    assert "Did you mean 'dropout'" in cli(*command, "--overwrite", "--config_overrides", "dropuot=0", fails=True)
    assert "hidden_size" in cli(*command, "--overwrite", "--config_overrides", "hidden_size=big", fails=True)
    assert "EMPATHETIC_DATA is set" in cli("train", "--output_dir", tmp_path / "other", fails=True)


def test_an_own_recogniser_labels_and_judges(cli, chats, tmp_path):
    judge, model = tmp_path / "judge", tmp_path / "model"
    cli(
        "train", "recogniser", "--data", chats, "--output_dir", judge, "--num_train_epochs", 15, "--eval_strategy", "no"
    )
    assert empathetic.Recogniser(judge)(list(REPLIES.values())) == list(REPLIES)
    unlabelled = tmp_path / "unlabelled.jsonl"
    unlabelled.write_text(chats.read_text().replace('"intent"', '"other"'))
    flags = ["--embeddings", "random", "--config_overrides", SIZES["emphi"], "--max_steps", 1]
    cli("train", "--data", unlabelled, "--recogniser", judge, "--output_dir", model, *flags)
    assert "sorry" in json.loads((model / "config.json").read_text())["keywords"]["Sympathizing"]
    scores = json.loads(cli("evaluate", "--model", model, "--data", chats, "--recogniser", judge, "--json"))
    assert scores["prior_accuracy"] == pytest.approx(100 / 3) and "intent_control_wishing" in scores


def test_fitting_new_labels_keeps_what_stays(tiny):
    old, tokenizer = tiny
    rows = [EXAMPLES[0] | {"intent": "Reflecting", "emotion": "weary"}, EXAMPLES[2]]
    new = empathetic.fit_labels(old, tokenizer, rows, empathetic.recipe_arguments(output_dir="unused"))
    assert new.config.emotions == ["sad", "weary"] and new.intents == (["Reflecting", "Wishing"] if old.intents else [])
    assert torch.equal(new.emotion_embeddings.weight[0], old.emotion_embeddings.weight[2])
    assert torch.equal(new.get_input_embeddings().weight, old.get_input_embeddings().weight)


def test_a_missing_emotion_is_left_out_of_the_loss(tiny):
    mixed = batch_for(*tiny, [EXAMPLES[0], EXAMPLES[5] | {"emotion": None}])
    alone = tiny[0](**batch_for(*tiny, EXAMPLES[:1])).losses["emotion"]
    torch.testing.assert_close(tiny[0](**mixed).losses["emotion"], alone)


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_sees_all_of_a_users_examples(recipe):
    assert recipe_defaults(recipe, own_data=True)["num_train_epochs"] >= 1


def test_overrides():
    text = 'use_gate=False, intents=["a,b", "c"],dropout=0.5,backbone=Org/Name'
    assert parse_overrides(text, "emphi") == {
        "use_gate": False,
        "intents": ["a,b", "c"],
        "dropout": 0.5,
        "backbone": "Org/Name",
    }


def test_glove(tmp_path):
    model, tokenizer = empathetic.new_model(EXAMPLES, arguments("emphi", overrides="hidden_size=2", vocabulary="words"))
    table, path = model.get_input_embeddings().weight, tmp_path / "glove.txt"
    path.write_text("3 2\r\ndog 1 2\r\n\r\nstorm . . 9 9\r\nstorm\t-3 4\r\nzebra 5 6\r\n")
    fill_embeddings(table, str(path), tokenizer)
    rows = table[tokenizer.convert_tokens_to_ids(["dog", "storm"])]
    torch.testing.assert_close(rows / rows[0, 0], torch.tensor([[1.0, 2], [-3, 4]]))
    path.write_text("dog 1 2 3\n")
    with pytest.raises(ValueError, match="line 1: 3 numbers"):
        fill_embeddings(table, str(path), tokenizer)
