"""`python -m verification [RUNS [WORD]]` prints the tables, and fails if a figure misses its bar.

A whole run also writes them into docs/methods.md. With WORD, only the studies with that in their name are run.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

from verification.summary import JOBS, RUNS, markdown, misses, run

PAGE = Path(__file__).parent.parent / "docs" / "methods.md"


def main() -> int:
    runs, word = int(sys.argv[1]) if sys.argv[1:] else RUNS, "".join(sys.argv[2:])
    names = [name for name in JOBS if word in name]
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        rates = [rate for found in pool.map(run, names, [runs] * len(names)) for rate in found]
    print(tables := markdown(rates))
    if not sys.argv[1:]:
        PAGE.write_text(re.sub(r"(?s)(?<=<!-- verify -->\n\n).*?(?=<!-- end -->)", lambda _: tables, PAGE.read_text()))
    for rate in (missed := misses(rates)):
        print(f"MISSED: {rate.claim} in {rate.study}: {rate.share:.1%}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
