import csv
import io
import json
import os

import pytest
from tiny import ROOT, python

IMPORTED = """
import sys
from empathetic_cli.main import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules)
"""


def test_help_imports_neither_torch_nor_transformers():
    assert not {"torch", "transformers"} & set(python("-c", IMPORTED, "--help").split())


def test_replying_to_standard_input_works_offline_and_imports_little(tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    output = python("-c", IMPORTED, "reply", "--input", "-", "--json", input="I lost my job.\nNA\n", env=environment)
    *results, modules = output.splitlines()
    assert [json.loads(line)["id"] for line in results] == [1, 2]
    assert not {"datasets", "evaluate", "peft", "sklearn", "matplotlib"} & set(modules.split())


def test_reply(cli):
    lines = cli("reply", "I failed my exam.", "--intent", "all", "--json").splitlines()
    assert len({json.loads(line)["intent"] for line in lines}) == 9
    assert len(cli("reply", "I failed my exam.", "--suggestions", 3).splitlines()) == 3
    assert cli("reply", "Hi", "--seed", 1, "--do-sample") == cli("reply", "Hi", "--seed", 1, "--do-sample")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([""], "empty"),
        (["Hi", "--intent", "wishin"], "Did you mean 'Wishing'? Choose from: Agreeing"),
        (["Hi", "--model", "empdgm", "--intent", "Wishing"], "EmpDGM has no intents"),
        (["--input", "nothing.csv"], "no file or folder"),
        (["Hi", "--output", "out.xlsx"], ".jsonl or .csv"),
    ],
)
def test_bad_input_gets_one_line(cli, flags, cause):
    assert cause in cli("reply", *flags, fails=True)


def test_a_file_keeps_its_order_and_ids_and_formulas_stay_text(cli, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    rows = "=1+1,user,My dog died last night and I am so sad.\n=1+1,agent,Oh no.\n007,user,Hi\n"
    source.write_text(f"conversation_id,role,content\n{rows}")
    cli("reply", "--input", source, "--output", target, "--intent", "Questioning")
    first, second = csv.DictReader(target.read_text("utf-8-sig").splitlines())
    assert (first["id"], second["id"]) == ("'=1+1", "007")
    assert (
        first["generated_text"]
        == cli("reply", "My dog died last night and I am so sad.", "--intent", "Questioning").strip()
    )


def test_a_failed_run_leaves_the_output_and_the_input_alone(cli, chats, tmp_path):
    target, good = tmp_path / "out.jsonl", chats.read_text()
    assert "is an input" in cli("reply", "--input", chats, "--output", chats, fails=True)
    assert chats.read_text() == good
    target.write_text("earlier")
    chats.write_text(good + "{broken}\n")
    assert "line 13" in cli("reply", "--input", chats, "--output", target, fails=True)
    assert target.read_text() == "earlier" and set(tmp_path.iterdir()) == {chats, target}


def test_chat(cli, monkeypatch):
    typed = ["/intent wishin", "/intent wishing", "My exam is tomorrow.", "/all", "/reset", "/all", "/quit"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed)))
    _, mistyped, _, reply, every, _, after_reset, _ = cli("chat").split("> ")
    assert "Did you mean" in mistyped and "[Wishing, " in reply and every.count("%") == 9 and "first" in after_reset


def test_the_steering_example():
    assert len(set(python(ROOT / "examples/steer.py").splitlines())) == 10


def test_the_fine_tuning_example(tmp_path):
    output = python(ROOT / "examples/fine_tune.py", ROOT / "examples/helpline.csv", tmp_path)
    before, after = (
        eval(output.split(mark)[1].splitlines()[0])["perplexity_per_word"] for mark in ("Before:", "After:")
    )
    assert after < before and "Reflecting: It sounds like" in output and "Offering: Would you like" in output


def test_the_subclassing_example(tmp_path):
    output = python(ROOT / "examples/subclass.py", ROOT / "examples/helpline.csv", tmp_path)
    assert "overlap_loss" in output and "distinct_2" in output
