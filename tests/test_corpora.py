import hashlib
import io
import tarfile

import pytest
from loopback import serving

from empathetic import Recogniser, load_dialogues, load_intents
from empathetic.data import corpora
from empathetic.intents import recogniser as recognising
from empathetic.intents.keywords import find_keywords
from empathetic.training.recogniser import measure

ROWS = b"conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\nh,1,sad,p,1,Hi,,\nh,2,sad,p,2,Oh,,\n"


def archive():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name in ("train", "valid", "test"):
            member = tarfile.TarInfo(f"empatheticdialogues/{name}.csv")
            member.size = len(ROWS)
            tar.addfile(member, io.BytesIO(ROWS))
    return content.getvalue()


def test_only_a_whole_and_right_download_is_kept_and_then_reused(tmp_path, monkeypatch):
    whole = archive()
    responses = [(200, {"Content-Length": len(whole)}, whole[:40]), (200, {}, b"other"), (200, {}, whole)]
    monkeypatch.delenv("EMPATHETIC_DATA", raising=False)
    monkeypatch.setattr(corpora, "cache_folder", lambda name: tmp_path)
    monkeypatch.setattr(corpora, "DIALOGUES_SHA256", hashlib.sha256(whole).hexdigest())
    with serving(lambda *request: responses.pop(0)) as url:
        monkeypatch.setattr(corpora, "DIALOGUES_URL", url)
        for cause in ("Could not download", "Wrong checksum"):
            with pytest.raises(OSError, match=cause):
                load_dialogues()
            assert not list(tmp_path.iterdir())
        assert list(load_dialogues()["test"]["reply"]) == ["Oh"]
    assert load_dialogues().num_rows == {"train": 1, "validation": 1, "test": 1}


def test_cached_labels_follow_the_texts_and_the_recogniser(tmp_path, monkeypatch):
    monkeypatch.setattr(recognising, "cache_folder", lambda name: tmp_path)
    recogniser = Recogniser()
    for texts in (["Good luck!"], ["Good luck!"], ["What happened?"]):
        found = recogniser.cached_probabilities(texts)
    assert recogniser.labels[found.argmax()] == "Questioning" and len(list(tmp_path.iterdir())) == 2
    recogniser.digest = "another"
    recogniser.cached_probabilities(["Good luck!"])
    assert len(list(tmp_path.iterdir())) == 3


def test_keywords_are_whole_words_and_not_stop_words():
    labelled = [("I don't know, I know", "A"), ("Good luck, the luck", "B")]
    assert find_keywords(labelled, ["A", "B", "C"]) == {"A": ["know"], "B": ["luck", "good"], "C": []}


@pytest.mark.corpus
def test_the_intents_corpus_and_the_bundled_recogniser():
    data = load_intents()
    assert data.num_rows == {"train": 5490, "validation": 774, "test": 702}
    assert (
        measure(Recogniser(), list(zip(data["validation"]["reply"], data["validation"]["intent"])), [])["accuracy"] > 89
    )
    for name, sha256 in corpora.INTENTS_SHA256.items():
        assert hashlib.sha256((corpora.intents_folder() / name).read_bytes()).hexdigest() == sha256
