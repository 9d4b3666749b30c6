"""`empathetic evaluate`"""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import torch

from empathetic import evaluate, load, load_dialogues
from empathetic.data.storage import check_target
from empathetic.evaluation.predictions import write_predictions
from empathetic.evaluation.scoring import Evaluation
from empathetic.evaluation.systems import evaluate_files, group_names
from empathetic.evaluation.tables import as_text, write_tables
from empathetic.hub.bundled import locate
from empathetic.hub.records import record_scores
lazy from empathetic.evaluation.plots import write_plots

from .main import decoding
from .opening import hide_loading_bars


def check(args: Namespace) -> None:
    group_names(args.metrics)
    if not (args.model or args.predictions):
        raise ValueError("Give --model or --predictions.")
    if (args.save_predictions or args.record) and len(args.model) != 1:
        raise ValueError("--save-predictions and --record take one --model.")
    if args.save_predictions:
        check_target(Path(args.save_predictions), [args.data, *args.predictions])
    if args.record and (args.limit or not Path(locate(args.model[0])).is_dir()):
        raise ValueError("--record needs a model's folder, and a whole split: no --limit.")
    if args.report:
        Path(args.report).mkdir(parents=True, exist_ok=True)


def evaluate_models(args: Namespace) -> Iterator[Evaluation]:
    wanted = [args.split] if args.split else ["test"] if args.data is None else ["test", "all", "validation"]
    data = load_dialogues(args.data, args.columns, args.roles, wanted)
    if not (split := next((name for name in wanted if name in data), None)):
        raise ValueError(f"The data has no {wanted[0]} split. Choose another with --split.")
    examples = data[split].to_list()[: args.limit]
    for name in args.model:
        model, tokenizer = load(name, dtype=args.dtype)
        model.to("cuda" if torch.cuda.is_available() else "cpu")
        options = {
            key: getattr(args, key) for key in ("metrics", "seed", "recogniser", "control_contexts", "bertscore_model")
        }
        evaluation = evaluate(model, tokenizer, examples, name=name, **options, **decoding(args))
        if args.save_predictions:
            write_predictions(evaluation.predictions, Path(args.save_predictions))
        if args.record:
            source = "EmpatheticDialogues" if args.data is None else "its trainer's own data"
            part = "all" if split == "all" else f"the {split} split"
            record_scores(Path(locate(name)), evaluation.scores, evaluation.signatures, f"{part} of {source}")
        yield evaluation


def run(args: Namespace) -> None:
    hide_loading_bars()
    check(args)
    systems = evaluate_files(args.predictions, args.metrics, args.limit, args.recogniser, args.bertscore_model)
    systems = [*(evaluate_models(args) if args.model else ()), *systems]
    if args.json:
        for system in systems:
            print(json.dumps({"system": system.name, "examples": len(system.predictions)} | system.scores))
    else:
        print(as_text(systems))
    if args.report:
        write_tables(systems, Path(args.report))
        write_plots(systems, Path(args.report))
