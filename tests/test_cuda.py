import copy

import pytest
import torch
from tiny import EXAMPLES, STORIES, arguments, batch_for, inputs_for, same_weights

import empathetic

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def on_gpu(tiny):
    return copy.deepcopy(tiny[0]).cuda()


def test_the_losses_are_the_cpus(tiny, on_gpu):
    batch = batch_for(*tiny)
    expected, found = tiny[0](**batch).losses, on_gpu(**{name: value.cuda() for name, value in batch.items()}).losses
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("num_beams", [1, 3])
def test_generate_writes_what_the_cpu_writes(tiny, on_gpu, num_beams):
    model, tokenizer = tiny
    expected = model.generate(**inputs_for(tokenizer), emotion="sad", num_beams=num_beams)
    found = on_gpu.generate(**inputs_for(tokenizer).to("cuda"), emotion="sad", num_beams=num_beams)
    assert found.is_cuda and found.tolist() == expected.tolist()


def test_the_pipeline_writes_what_the_cpu_writes(tiny, on_gpu):
    model, tokenizer = tiny
    expected = empathetic.pipeline(model, tokenizer, device="cpu")(list(STORIES), seed=0)
    assert empathetic.pipeline(on_gpu, tokenizer, device="cuda")(list(STORIES), seed=0) == expected


def test_a_seed_repeats_and_leaves_the_callers_generator_alone(tiny, on_gpu):
    pipe, before = empathetic.pipeline(on_gpu, tiny[1], device="cuda"), torch.cuda.get_rng_state()
    first, second = (pipe(list(STORIES), do_sample=True, seed=0) for _ in range(2))
    assert first == second and torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("recipe", ["emphi", "empdgm", "emphi-base"])
def test_mixed_precision_learns_and_saves(tmp_path, backbones, recipe, precision):
    extra = {"backbone": backbones["bart"]} if recipe == "emphi-base" else {}
    settings = {"max_steps": 40, "logging_steps": 10, "learning_rate": 0.01, "eval_strategy": "no", precision: True}
    args = arguments(recipe, tmp_path, save_strategy="no", **settings, **extra)
    model, tokenizer = empathetic.new_model(EXAMPLES, args)
    trainer = empathetic.train(model, tokenizer, {"train": EXAMPLES}, args)
    losses = [entry["reply_loss"] for entry in trainer.state.log_history if "reply_loss" in entry]
    assert trainer.model.device.type == "cuda" and losses[-1] < losses[0]
    assert same_weights(model.cpu(), empathetic.load(tmp_path)[0])
