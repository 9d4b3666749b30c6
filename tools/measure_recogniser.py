"""The bundled recogniser's accuracy on EmpatheticIntents' test split."""

from empathetic import Recogniser, load_intents
from empathetic.training.recogniser import measure

splits = {name: list(zip(rows["reply"], rows["intent"])) for name, rows in load_intents().items()}
print(measure(Recogniser(), splits["test"], splits["train"]))
