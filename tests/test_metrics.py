import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from bert_score.utils import sent_encode
from tiny import EXAMPLES, arguments, batch_for

import empathetic
from empathetic.data.words import normalised_words, word_tokens
from empathetic.evaluation.bertscore import BertScore
from empathetic.evaluation.intent_metrics import Intent, IntentControl, intent_kl
from empathetic.evaluation.model_metrics import Perplexity
from empathetic.evaluation.predictions import write_predictions
from empathetic.evaluation.scoring import paired_test
from empathetic.evaluation.systems import evaluate_files
from empathetic.evaluation.text_metrics import Bleu, CorpusBleu, Distinct, Rouge
from empathetic.evaluation.tone import Tone


def test_a_model_with_no_intents_is_judged_on_the_nine(empdgm):
    scores = empathetic.evaluate(*empdgm, EXAMPLES, "intent").scores
    assert scores.keys() == {"intent_accuracy", "intent_kl", "intent_kl_sad"}


def evaluate_file(path, metrics):
    return evaluate_files([path], metrics)[0]


def predictions(path, replies, reference="I am so sorry about your dog number {}"):
    rows = [{"emotion": "sad", "reference": reference.format(n), "replies": [reply]} for n, reply in enumerate(replies)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("reply", "reference", "today", "old"),
    [
        ("I am so sorry to hear that. What happened?", "Oh no, I am sorry. What happened to him?", 0.2245, 0.6492),
        ("Good luck", "Good luck with the exam tomorrow", 0.0973, 0.8769),
        ("That is great!", "Congratulations on the new job.", 0, 0),
        ("Good!", "Good", 0, 0),
    ],
)
def test_bleu(reply, reference, today, old):
    scores = Bleu().compute(predictions=[[reply, ""]], references=[reference])
    assert (scores["bleu_recall"], scores["bleu_recall_nltk35"]) == pytest.approx((today, old), abs=1e-4)
    assert (scores["bleu_precision"], scores["bleu_f1"]) == pytest.approx((today / 2, today * 2 / 3), abs=1e-4)


def test_words():
    assert word_tokens("It's the end. I can't!") == ("it", "is", "the", "end", ".", "i", "can", "not", "!")
    assert normalised_words("It's the well-known end.") == ("it", "is", "well", "known", "end")


def test_distinct():
    scores = Distinct().compute(predictions=["Oh no.", "Oh no, the dog"])
    assert scores == pytest.approx(
        {"distinct_1": 60, "distinct_2": 200 / 3, "distinct_1_tokens": 75, "distinct_2_tokens": 500 / 6}
    )
    with pytest.raises(ValueError, match="list of texts"):
        Distinct().compute(predictions="Oh no.")


def test_corpus_bleu_and_rouge():
    replies, references = ["i am so sorry to hear", "good luck"], ["i am so sorry for you", "good luck to you"]
    scores = CorpusBleu().compute(predictions=replies, references=references)
    assert scores["corpus_bleu_4"] == pytest.approx(sacrebleu.corpus_bleu(replies, [references]).score)
    assert scores["corpus_bleu_1"] == pytest.approx(75 * math.exp(1 - 10 / 8))
    assert Rouge().compute(predictions=replies, references=references) == {"rouge_l": pytest.approx(200 / 3)}


def test_corpus_bleu_and_rouge_have_intervals(tmp_path):
    path = predictions(tmp_path / "a.jsonl", ["I am so sorry about that", "I am so glad", "Oh no, your dog"] * 5)
    evaluation = evaluate_file(path, "corpus_bleu,rouge")
    assert all(
        evaluation.intervals[key][0] < score < evaluation.intervals[key][1] for key, score in evaluation.scores.items()
    )


def test_bertscore():
    metric = BertScore("roberta-base")
    same, other = metric.statistics(["Good luck!", "The bus is late."], ["good luck !"] * 2)["bertscore_f1"]
    assert same == pytest.approx(1, abs=1e-4) and other < 0.4
    tokenizer = metric.scorer._tokenizer
    assert tokenizer.convert_ids_to_tokens(sent_encode(tokenizer, "good luck")) == ["<s>", "good", "Ġluck", "</s>"]


def test_bertscore_encodes_shared_references_once(tmp_path, monkeypatch):
    replies = [["So sorry!", "Good luck."], ["What happened?", "Good luck."]]
    paths = [predictions(tmp_path / f"{index}.jsonl", rows) for index, rows in enumerate(replies)]
    alone = [evaluate_files([path], "bertscore", bertscore_model="roberta-base")[0].scores for path in paths]
    encoded = []
    monkeypatch.setattr("bert_score.utils.sent_encode", lambda *args: encoded.append(args[1]) or sent_encode(*args))
    together = evaluate_files(paths, "bertscore", bertscore_model="roberta-base")
    assert [system.scores for system in together] == [pytest.approx(scores, abs=1e-4) for scores in alone]
    assert alone[0] != alone[1] and len(encoded) == 5


def test_the_three_perplexities():
    scores = Perplexity(word_level=True).compute(predictions=[-6, -4], references=["Oh no", "Ah"], tokens=[6, 2])
    assert np.log(list(scores.values())) == pytest.approx([10 / 5, 10 / 8, 1.5])


def test_perplexity_marginalises_over_the_prior(emphi):
    batch, scores = batch_for(*emphi, EXAMPLES[:1]), empathetic.evaluate(*emphi, EXAMPLES[:1], "perplexity").scores
    outputs = [emphi[0](**batch, intent=name) for name in emphi[0].intents]
    each, prior = (
        [output.reply_log_likelihood.double().exp().item() for output in outputs],
        outputs[0].intent_logits.softmax(1),
    )
    assert scores["perplexity_per_word_given_intent"] == pytest.approx(each[0] ** (-1 / 5), rel=1e-3)
    assert scores["perplexity_per_word"] == pytest.approx(np.dot(each, prior[0].tolist()) ** (-1 / 5), rel=1e-3)


def test_intent_metrics():
    asked, wished = "What happened?", "Good luck!"
    scores = Intent().compute(
        predictions=[asked, wished, wished, wished],
        references=[asked, asked, wished, wished],
        emotions=["sad", "", "", ""],
    )
    assert scores == pytest.approx({"intent_accuracy": 75, "intent_kl": 0.5 * math.log(4 / 3), "intent_kl_sad": 0})
    assert math.isfinite(intent_kl(np.array([1, 1]), np.array([2, 0])))
    control = IntentControl().compute(predictions=[[asked] * 9, []])
    assert (control["intent_control"], control["intent_control_questioning"]) == pytest.approx((100 / 9, 100))


def test_tone():
    replies = ["That's so great!", "Oh no!", "I'm sorry to hear that.", "That is not great.", "Congratulations!"]
    assert Tone().compute(predictions=replies, references=["sad", "sad", "proud", "sad", "surprised"]) == {
        "wrong_tone": 50
    }


def test_intervals_and_the_paired_test(tmp_path):
    replies = ["I am so sorry", "so sorry about that", "your dog"] * 20
    good, same, bad = (
        evaluate_file(predictions(tmp_path / f"{index}.jsonl", rows), "bleu,distinct")
        for index, rows in enumerate([replies, replies[::-1], ["Oh dear me"] * 60])
    )
    low, high = good.intervals["bleu_f1"]
    assert low < good.scores["bleu_f1"] < high and "distinct_1" not in good.intervals
    assert good.signatures["bleu_f1_nltk35"] == "words:normalised|smoothing:7|nltk:3.5|n:60"
    assert paired_test(good, bad)["bleu_f1"] < 0.01 < 0.5 < paired_test(good, same)["bleu_f1"]
    with pytest.raises(ValueError, match="do not line up: 60 references differ"):
        paired_test(good, evaluate_file(predictions(tmp_path / "other.jsonl", replies, "Other {}"), "bleu"))


def test_saved_predictions_score_as_the_model_did_and_the_report_is_written(cli, chats, tmp_path):
    saved, report = tmp_path / "a_$b.jsonl", tmp_path / "report"
    direct = json.loads(cli("evaluate", "--model", "emphi", "--data", chats, "--save-predictions", saved, "--json"))
    again = json.loads(cli("evaluate", "--predictions", saved, "--json", "--report", report))
    assert (
        again == direct | {"system": "a_$b"} and {"perplexity_per_word", "intent_control", "bleu_f1"} <= direct.keys()
    )
    plots = {"intents.png", "intents-by-emotion.png", "control-1.png", "emotions-1.png"}
    assert {path.name for path in report.iterdir()} == {"scores.md", "scores.tex", "scores.json", *plots}
    assert r"a\_\$b" in (report / "scores.tex").read_text()


@pytest.mark.parametrize("vocabulary", ["words", "bpe"])
def test_only_a_word_level_model_has_the_papers_perplexity_and_its_file_keeps_it(tmp_path, vocabulary):
    model, tokenizer = empathetic.new_model(EXAMPLES, arguments("empdgm", vocabulary=vocabulary))
    direct = empathetic.evaluate(model.eval(), tokenizer, EXAMPLES, "perplexity,distinct")
    write_predictions(direct.predictions, tmp_path / "saved.jsonl")
    assert ("perplexity_per_reply" in direct.scores) == (vocabulary == "words")
    assert evaluate_file(tmp_path / "saved.jsonl", "perplexity,distinct").scores == direct.scores


def test_bad_requests(cli, tmp_path):
    path = predictions(tmp_path / "a.jsonl", ["Oh no"])
    assert "Did you mean 'bleu'" in cli("evaluate", "--predictions", path, "--metrics", "blue", fails=True)
    assert "needs a model" in cli("evaluate", "--predictions", path, "--metrics", "perplexity", fails=True)
    path.write_text(path.read_text() + '{"reference": "x", "replies": []}\n')
    assert "line 2" in cli("evaluate", "--predictions", path, fails=True)


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "known"), [("mime", (0.0846, 0.3207, 0.40, 1.34)), ("moel", (0.0757, 0.3186, 0.73, 3.11))]
)
def test_known_answers(name, known):
    evaluation = evaluate_file(Path(os.environ["EMPATHETIC_DATA"]) / f"published-replies/{name}.jsonl", "bleu,distinct")
    digits = {"bleu_precision": 4, "bleu_precision_nltk35": 4, "distinct_1": 2, "distinct_2": 2}
    assert tuple(round(evaluation.scores[key], places) for key, places in digits.items()) == known
    human = Distinct().of_whole_set([row["reference"] for row in evaluation.predictions])
    assert (round(human["distinct_1"], 2), round(human["distinct_2"], 2)) == (7.04, 43.22)
    ours = empathetic.load_dialogues(splits=["test"])["test"]["reply"]
    assert (
        sum(normalised_words(a) != normalised_words(b["reference"]) for a, b in zip(ours, evaluation.predictions)) <= 1
    )
