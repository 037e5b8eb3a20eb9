"""Run benchmarks, all by default, and rewrite docs/speed.md from results.json."""

import argparse

import breadth
import cluster
import commands
import designs
import discriminants
import gaps
import group_sizes
import groups
import likelihoods
import posteriors
import publish
import shapes
import surveys
from problems import POSTERIORS

OTHERS = {
    "mle": likelihoods,
    "shapes": shapes,
    "designs": designs,
    "groups": groups,
    "group_sizes": group_sizes,
    "surveys": surveys,
    "gaps": gaps,
    "discriminants": discriminants,
    "commands": commands,
    "breadth": breadth,
    "cluster": cluster,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*POSTERIORS, *OTHERS, "publish"])
    parser.add_argument("--fitters", nargs="+", help="for posteriors, run only these and keep the others' results")
    given = parser.parse_args()
    names = given.names or [*POSTERIORS, *OTHERS]
    posteriors.run([name for name in names if name in POSTERIORS], given.fitters)
    for name in names:
        if name in OTHERS:
            OTHERS[name].run()
    publish.run()
