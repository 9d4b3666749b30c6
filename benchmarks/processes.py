"""What needs a process of its own: a cold start, peak memory, a growing file, and the server."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from .timing import Row, seconds

COMMAND = "from empathetic_cli.main import main; assert not main(sys.argv[1:])"
IMPORT = "import torch; from transformers import PreTrainedModel"
# Linux only. A child's `ru_maxrss` would start from this large process's.
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
COLD_STARTS, REQUESTS = 3, 160


def measured(code: str, *args: object) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start, command = time.perf_counter(), [sys.executable, "-c", f"import sys; {code}; {PEAK}", *map(str, args)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def against(work: str, ours: Sequence[float], name: str, theirs: Sequence[float]) -> Row:
    shown = [f"{time:.1f} s, {memory:.0f} MB" for time, memory in (ours, theirs)]
    return Row(work, shown[0], name, shown[1], f"{theirs[0] / ours[0]:.2f}")


def server_rows(examples: Sequence[dict[str, Any]]) -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(row: dict[str, Any]) -> bytes:
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/reply", json.dumps({"messages": row["messages"], "seed": 0}))
        with connection.getresponse() as response:
            assert response.status == 200
            return response.read()

    command = [sys.executable, str(Path(__file__).parents[1] / "examples/serve.py"), "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError):
                    ask(examples[0])
                    break
                time.sleep(0.2)
            answers = []
            for clients in (1, 16):
                given: dict[int, bytes] = {}

                def timed(index: int, given: dict[int, bytes] = given) -> float:
                    return seconds(lambda: given.update({index: ask(examples[index])}))

                with ThreadPoolExecutor(clients) as pool:
                    start, latencies = time.perf_counter(), list(pool.map(timed, range(REQUESTS)))
                rate, slow = REQUESTS / (time.perf_counter() - start), quantiles(latencies, n=20)[-1]
                answers.append(given)
                yield Row(f"The server, {clients} at a time", f"{rate:.0f}/s, 95% within {1000 * slow:.0f} ms")
            assert answers[0] == answers[1], "a reply under load differs from the one given alone"
        finally:
            server.kill()


def rows(examples: Sequence[dict[str, Any]]) -> Iterator[Row]:
    starts = [(IMPORT,), *((COMMAND, "reply", "I lost my job.", "--model", name) for name in ("emphi", "empdgm"))]
    runs = [[measured(*start) for start in starts] for _ in range(COLD_STARTS)]
    floor, *ours = ([median(values) for values in zip(*each)] for each in zip(*runs))
    for name, figures in zip(("emphi", "empdgm"), ours):
        yield against(f"`empathetic reply`, {name}, cold", figures, "importing torch and `PreTrainedModel`", floor)
    with tempfile.TemporaryDirectory() as folder:
        source, figures = Path(folder) / "in.jsonl", {}
        for count in (1000, 10_000):
            source.write_text("".join(json.dumps(row) + "\n" for row in islice(cycle(examples), count)))
            figures[count] = measured(COMMAND, "reply", "--input", source, "--output", Path(folder) / "out.jsonl")
        yield against("`reply --input`, 1,000 contexts", figures[1000], "10,000 contexts", figures[10_000])
        for name in ("emphi", "empdgm"):
            flags = [
                "--max_steps",
                12,
                "--teacher_weight",
                0,
                "--eval_strategy",
                "no",
                "--output_dir",
                Path(folder) / name,
            ]
            yield Row(f"`train {name}`, the corpus, 12 steps", f"{measured(COMMAND, 'train', name, *flags)[1]:.0f} MB")
    yield from server_rows(examples)
