"""Whether time and memory with groups grow in line with the data: each size, and then ten times its rows and groups."""

import json
import resource
import sys
import time

from harness import in_fresh_process, store
from problems import in_groups

from bayeslogit import api

CASES = {  # the function; rows, columns, and each factor's groups
    "posterior, 2,000 x 3, 300 groups": ("fit", 2000, 3, [300]),
    "posterior, 7,500 x 5, 300 groups crossed with 25": ("fit", 7500, 5, [300, 25]),
    "posterior, 50,000 x 10, 500 groups": ("fit", 50_000, 10, [500]),
    "MLE, 1,000,000 x 10, 20,000 groups": ("mle", 1_000_000, 10, [20_000]),
    "MLE, 100,000 x 5, 3,000 groups crossed with 1,000": ("mle", 100_000, 5, [3000, 1000]),
}


def run() -> None:
    for case in CASES:
        store("group_sizes", case, value=[in_fresh_process("group_sizes.py", case, times) for times in (1, 10)])


if __name__ == "__main__":
    (function, rows, columns, factors), times = CASES[sys.argv[1]], int(sys.argv[2])
    data, options = in_groups(times * rows, columns, [times * count for count in factors]), {}
    if function == "fit":
        import arviz_stats.base  # noqa: F401  (imports come before the clock)

        import bayeslogit.posterior.steps  # noqa: F401

        options = {"seed": 1}
    start = time.perf_counter()
    result = getattr(api, function)(
        "y ~ . + " + " + ".join(f"(1 | {x})" for x in data.filter(like="g")), data, **options
    )
    assert result.diagnostics.ok if function == "fit" else result.exists
    print(
        json.dumps(
            {"seconds": time.perf_counter() - start, "gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
        )
    )
