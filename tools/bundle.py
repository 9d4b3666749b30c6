"""Makes a finished run a bundled model: python tools/bundle.py runs/emphi emphi

The package holds the code and the guard already, so those are left out.
"""

import json
import shutil
import sys
from pathlib import Path

from empathetic import checkpoint
from empathetic.models.companions import RECORD, TOKENIZER

source, target = Path(sys.argv[1]), Path(checkpoint(sys.argv[2]))
target.mkdir(exist_ok=True)
for name in ("model.safetensors", "generation_config.json", RECORD, *TOKENIZER):
    shutil.copyfile(source / name, target / name)
for name in ("config.json", "tokenizer.json"):
    content = json.loads((source / name).read_bytes())
    content = {key: value for key, value in content.items() if key not in ("auto_map", "custom_pipelines")}
    lines = (f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in content.items())
    (target / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
