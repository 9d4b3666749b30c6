"""`make reproduce`: trains and scores both papers' grids. Run it again to go on where it stopped."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from transformers.trainer_utils import get_last_checkpoint

DECOUPLED = "reconstruction_share=0.125"  # an unbiased estimate of that loss, at an eighth of its cost
TRANSFORMER = "use_decoupling=false,emotion_fusion=none"
# A row's recipe, its config overrides, and its seed.
GRID = {
    "emphi": ("emphi-paper", "", 42),
    "emphi-seed-2": ("emphi-paper", "", 2),
    "emphi-no-intent": ("emphi-paper", "use_intent=false", 42),
    "emphi-no-gate": ("emphi-paper", "use_gate=false", 42),
    "emphi-no-copy": ("emphi-paper", "use_copy=false", 42),
    "empdgm": ("empdgm-paper", DECOUPLED, 42),
    "empdgm-no-decoupling": ("empdgm-paper", "use_decoupling=false", 42),
    "empdgm-no-gated-fusion": ("empdgm-paper", f"{DECOUPLED},emotion_fusion=input", 42),
    "multitask": ("empdgm-paper", TRANSFORMER, 42),
    "transformer": ("empdgm-paper", f"{TRANSFORMER},use_emotion=false", 42),
}
CONVERGED = {"emphi-converged": GRID["emphi"], "empdgm-converged": GRID["empdgm"]}
SCHEDULE = """--per_device_train_batch_size 128 --muon --learning_rate 2e-3 --weight_decay 0.1
--lr_scheduler_type linear --warmup_steps 0.03"""
GRID_EPOCHS, CONVERGED_EPOCHS = 1, 4
CONTROL_CONTEXTS = 500


def empathetic(*args: object) -> None:
    subprocess.run([sys.executable, "-m", "empathetic_cli", *map(str, args)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `empathetic train`.", allow_abbrev=False
    )
    parser.add_argument("--rows", nargs="+", choices=GRID | CONVERGED, default=list(GRID | CONVERGED))
    parser.add_argument("--folder", type=Path, default=Path("runs/reproduce"))
    parser.add_argument("--limit", type=int, help="examples of each split, for a trial")
    args, flags = parser.parse_known_args()
    limit, files = ["--limit", args.limit] if args.limit else [], []
    for name in args.rows:
        recipe, overrides, seed = (GRID | CONVERGED)[name]
        folder, predictions = args.folder / name, args.folder / f"{name}.jsonl"
        if not (folder / "training.json").exists():
            resume = ["--resume_from_checkpoint", "last"] if folder.is_dir() and get_last_checkpoint(folder) else []
            schedule = [*SCHEDULE.split(), "--num_train_epochs", GRID_EPOCHS if name in GRID else CONVERGED_EPOCHS]
            settings = ["--output_dir", folder, "--config_overrides", overrides, "--seed", seed, "--overwrite"]
            empathetic("train", recipe, *settings, *schedule, *resume, *limit, *flags)
        if not predictions.exists():
            scoring = ["--save-predictions", predictions, "--control-contexts", CONTROL_CONTEXTS]
            empathetic("evaluate", "--model", folder, *scoring, *limit)
        files.append(predictions)
    if data := os.environ.get("EMPATHETIC_DATA"):
        files += sorted(Path(data).glob("published-replies/*.jsonl"))
    empathetic("evaluate", "--predictions", *files, "--report", args.folder / "report", *limit)


if __name__ == "__main__":
    main()
