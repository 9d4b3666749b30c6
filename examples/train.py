"""Trains a model. It takes the arguments of `empathetic train`.

accelerate launch examples/train.py emphi --output_dir runs/emphi
"""

import sys

from empathetic_cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
