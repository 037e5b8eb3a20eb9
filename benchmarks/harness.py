"""Fresh processes, and the file of results."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
RESULTS = HERE / "results.json"
RUNS = 3


def in_fresh_process(script: str, *arguments: object, **environment: str) -> dict[str, Any]:
    """The JSON on the last line of a worker's output."""
    command = [sys.executable, str(HERE / script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    if done.returncode:
        raise SystemExit(f"{script} {arguments} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def stored() -> dict[str, Any]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def store(*path: str, value: Any) -> None:
    results = node = stored()
    for key in path[:-1]:
        node = node.setdefault(key, {})
    node[path[-1]] = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.6g}"))
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
