"""The ratings here are made up by rule, to test the arithmetic."""

import csv
import json

import pytest


@pytest.fixture
def make(cli, tmp_path):
    for name, reply in (("first", "=Kind"), ("second", "Curt")):
        rows = [
            {"messages": [{"role": "user", "content": f"Day {n}"}], "reference": f"r {n}", "replies": [reply]}
            for n in range(12)
        ]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def make(*flags):
        files = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
        cli("ratings", "make", *files, "--output", tmp_path / "study", "--contexts", 10, "--raters", 2, *flags)
        assert "exists" in cli("ratings", "make", *files, "--output", tmp_path / "study", fails=True)
        return sorted((tmp_path / "study/sheets").iterdir()), tmp_path / "study/key.json"

    return make


def fill(sheet, answer):
    """Saves it as a spreadsheet might: semicolons, a title, other letter case and an empty row."""
    header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines(keepends=True))
    assert "first" not in str(rows) and "'=Kind" in str(rows)
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["My ratings"], map(str.upper, header), [], *map(answer, rows)])


def test_scales(cli, make):
    sheets, key = make()
    for sheet in sheets:
        fill(sheet, lambda row: [*row[:3], "5,0" if "Kind" in row[2] else " 2", "3", ""])
    results = json.loads(cli("ratings", "score", *sheets, "--key", key))
    assert results["empathy"] == {
        "means": {"first": 5, "second": 2},
        "p_values": {"first / second": 2 / 2**10},
        "agreement": 1,
        "ratings": 40,
    }
    assert results["relevance"]["p_values"] == {"first / second": 1} and "fluency" not in results
    sheets[0].write_text(sheets[0].read_text().replace("5,0", "6"))
    assert "empathy must be a whole number from 1 to 5, not '6'" in cli(
        "ratings", "score", *sheets, "--key", key, fails=True
    )


def test_choices(cli, make):
    sheets, key = make("--ab")
    assert {item["systems"][0] for item in json.loads(key.read_text())["items"].values()} == {"first", "second"}
    fill(sheets[0], lambda row: [*row[:4], "a" if "Kind" in row[2] else "B"])
    fill(sheets[1], lambda row: [*row[:4], "Tie"])
    results = json.loads(cli("ratings", "score", *sheets, "--key", key))
    assert [results[name] for name in ("win", "loss", "tie", "p_value")] == pytest.approx([50, 0, 50, 2 / 2**10])
    assert results["agreement"] == pytest.approx(-0.9)
