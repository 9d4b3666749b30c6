"""`empathetic ratings`"""

import json
from argparse import Namespace
from pathlib import Path

from empathetic.evaluation.rating_results import score_sheets
from empathetic.evaluation.rating_sheets import KEY, make_sheets


def run(args: Namespace) -> None:
    if args.step == "score":
        print(json.dumps(score_sheets(args.sheets, Path(args.key)), indent=2))
        return
    folder = Path(args.output)
    make_sheets(args.predictions, folder, args.ab, args.contexts, args.raters, args.seed)
    print(f"Give each rater one sheet from {folder / 'sheets'}. Keep {folder / KEY} from them.")
