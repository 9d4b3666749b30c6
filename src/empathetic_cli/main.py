"""The `empathetic` command. Nothing here imports torch before a command runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any
lazy from importlib.metadata import version

GROUPS = "perplexity, emotion, distinct, bleu, intent, tone (the default six), corpus_bleu, rouge, bertscore"
RECIPES = "emphi (the default), empdgm, emphi-base, emphi-paper, empdgm-paper or recogniser"
MODEL = "emphi, empdgm, emphi-base, a folder or a Hub id"


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def pairs(text: str) -> dict[str, str]:
    items = [item.partition("=") for item in text.split(",")]
    if not all(name.strip() and value.strip() for name, _, value in items):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of THEIRS=OURS pairs")
    return {name.strip(): value.strip() for name, _, value in items}


def add_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--columns", type=pairs, metavar="THEIRS=OURS,...", help="such as who=role,body=content")
    parser.add_argument("--roles", type=pairs, metavar="THEIRS=OURS,...", help="such as caller=user,note=skip")


def add_decoding(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoding, which by default is as the model's generation config says")
    group.add_argument("--do-sample", action=argparse.BooleanOptionalAction)
    for name in ("num-beams", "max-new-tokens"):
        group.add_argument(f"--{name}", type=count, metavar="N")
    for name in ("top-k", "no-repeat-ngram-size"):
        group.add_argument(f"--{name}", type=int, metavar="N")
    for name in ("temperature", "top-p", "repetition-penalty"):
        group.add_argument(f"--{name}", type=float, metavar="X")
    parser.set_defaults(decoding=[action.dest for action in group._group_actions])


def decoding(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in args.decoding if (value := getattr(args, name)) is not None}


def add_replying(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="emphi", help=f"{MODEL} (default: emphi)")
    parser.add_argument("--intent", help="an intent's name, sample (the default) or all")
    parser.add_argument("--emotion", help="replaces the predicted emotion")
    parser.add_argument("--seed", type=int, help="makes the replies repeatable")
    add_decoding(parser)


def add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", metavar="PATH", help="a file, a folder or a Hub dataset (default: the corpus)")
    parser.add_argument("--from", dest="start", metavar="MODEL", help=f"a model to fine-tune: {MODEL}")
    parser.add_argument("--limit", type=count, metavar="N", help="use the first N examples of each split")
    parser.add_argument("--help-all", action="store_true", help="list every setting, with the recipe's values")
    add_names(parser)


def add_ratings(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", required=True)
    make = steps.add_parser("make", help="write blind, shuffled sheets and their key")
    make.add_argument("predictions", nargs="+", metavar="FILE", help="one predictions file for each system")
    make.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    make.add_argument("--ab", action="store_true", help="A/B choices between two systems, in place of scores")
    make.add_argument("--contexts", type=count, default=100, metavar="N", help="(default: 100)")
    make.add_argument("--raters", type=count, default=3, metavar="N", help="(default: 3)")
    make.add_argument("--seed", type=int, default=0)
    score = steps.add_parser("score", help="read filled sheets, and print the results as JSON")
    score.add_argument("sheets", nargs="+", metavar="SHEET", help="one for each rater")
    score.add_argument("--key", required=True, metavar="FILE")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("empathetic", description="Empathetic replies that you can steer.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    reply = commands.add_parser("reply", help="reply to a message, or to each conversation in a file")
    source = reply.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", help="the message")
    source.add_argument("--input", metavar="FILE", help="conversations, or a message a line; - is standard input")
    reply.add_argument("--output", metavar="FILE", help="a .jsonl or .csv file (default: standard output)")
    reply.add_argument("--suggestions", type=count, metavar="N", help="give N replies of different intents")
    reply.add_argument("--intents", type=lambda text: text.split(","), metavar="A,B", help="use only these intents")
    reply.add_argument("--json", action="store_true", help="print one JSON object a line")
    add_names(reply)
    add_replying(reply)

    add_replying(commands.add_parser("chat", help="have a conversation in the terminal"))

    train = commands.add_parser(
        "train",
        help="train or fine-tune a model",
        usage="empathetic train [RECIPE] [--data PATH] [--from MODEL] [--output_dir DIR] [any setting]",
        description=f"RECIPE is {RECIPES}. Any flag of TrainingArguments works too.",
        allow_abbrev=False,
    )
    add_training(train)

    evaluate = commands.add_parser("evaluate", help="score a model, or files of replies")
    evaluate.add_argument("--model", action="extend", nargs="+", default=[], help=MODEL)
    evaluate.add_argument("--predictions", action="extend", nargs="+", default=[], metavar="FILE")
    evaluate.add_argument("--metrics", metavar="A,B", help=GROUPS)
    evaluate.add_argument("--data", metavar="PATH", help="a file, a folder or a Hub dataset (default: the corpus)")
    evaluate.add_argument("--split", choices=("train", "validation", "test", "all"), help="(default: test, or all)")
    evaluate.add_argument("--limit", type=count, metavar="N", help="score the first N examples")
    evaluate.add_argument("--control-contexts", type=count, metavar="N", help="measure control on a sample of N")
    evaluate.add_argument("--seed", type=int, default=0, help="for the drawn intents (default: 0)")
    evaluate.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    evaluate.add_argument("--recogniser", metavar="DIR", help="judges the intents (default: the bundled one)")
    evaluate.add_argument("--bertscore-model", default="roberta-large", metavar="NAME")
    evaluate.add_argument("--save-predictions", metavar="FILE", help="write the model's predictions as JSON Lines")
    evaluate.add_argument("--report", metavar="DIR", help="write tables and plots")
    evaluate.add_argument("--record", action="store_true", help="put the scores in the model's folder and card")
    evaluate.add_argument("--json", action="store_true", help="print one flat JSON object for each system")
    add_names(evaluate)
    add_decoding(evaluate)

    push = commands.add_parser("push", help="publish a model and its card to the Hub")
    push.add_argument("model", help=MODEL)
    push.add_argument("repo", help="such as my-org/my-model")
    push.add_argument("--public", action="store_true", help="a new repository is otherwise private")
    push.add_argument("--overwrite", action="store_true", help="push into a repository that holds something else")
    push.add_argument("--dry-run", action="store_true", help="list the files, and upload nothing")

    add_ratings(commands.add_parser("ratings", help="make and read sheets for a human evaluation"))

    demo = commands.add_parser("demo", help="start a web page on 127.0.0.1")
    demo.add_argument("--model", action="extend", nargs="+", help=f"{MODEL} (default: the bundled ones)")
    demo.add_argument("--port", type=int, help="(default: the first free one from 7860)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    if rest and args.command != "train":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if args.version or not args.command:
        print(version("empathetic") if args.version else parser.format_help())
        return 0
    args.settings = rest
    try:
        import_module(f".{args.command}", __package__).run(args)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, FloatingPointError, ModuleNotFoundError) as error:
        if os.environ.get("EMPATHETIC_DEBUG"):
            raise
        print("empathetic: error:", *str(error).split(), file=sys.stderr)
        return 1
    return 0
