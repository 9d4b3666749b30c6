"""`empathetic push`"""

import tempfile
from argparse import Namespace
from pathlib import Path

from huggingface_hub.utils import validate_repo_id

from empathetic import load

from .opening import hide_loading_bars


def run(args: Namespace) -> None:
    hide_loading_bars()
    validate_repo_id(args.repo)
    model, _ = load(args.model)
    if not args.dry_run:
        print(model.push_to_hub(args.repo, private=not args.public, overwrite=args.overwrite).commit_url)
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        for path in sorted(Path(folder).iterdir()):
            print(f"{path.stat().st_size:>12,}  {path.name}")
