"""Each worked study runs, writes its figure, and finds what it claims."""

import os
import re
from pathlib import Path

import pytest
from support import python

MODELS = Path(__file__).parent.parent / "models"
FINDINGS = {
    "1_coin": ("coin", r"MLE 0\.40; posterior mean 0\.40"),
    "2_tumour_radius": ("tumour_radius", r"are 2\.[78]\d times as high"),
    "3_cross_entropy": (
        "cross_entropy",
        r"Squared error ends at (-0\.\d+), \1, [34]\.\d+\nCross-entropy ends at (\S+), \2, \2",
    ),
    "4_separation": ("separation", r"MLE inf, Posterior median \d\.\d, LDA \d\.\d"),
    "5_confounding": ("confounding", r"opposite directions: 1\.8\d on its own, then 0\.9"),
    "6_classifiers": ("classifiers", r"(?s)Linear, 1,000 rows: winner None.*Non-linear, 1,000 rows: winner knn"),
    "7_bayes_theorem": ("three_classes", r"from -0\.\d+ to 0\.\d+; the truth is 0"),
    "8_partial_pooling": ("partial_pooling", r"(?s)No pooling .* 3\.5 .*Complete .* 2\.9 .*Partial .* 2\.[0-2] "),
    "9_survey": ("survey", r"(?s)No design: 3\.00 .*whole design: 1\.51 \(1\.10 to 2\.06\).*is 1\.66"),
    "10_gaps": ("gaps", r"(?s)before the gaps 1\.74, complete rows 1\.23, .*imputed 1\.7[4-6].*filled in 2\.21"),
}


@pytest.mark.parametrize("study", sorted(path.stem for path in MODELS.glob("[0-9]*.py")))
def test_study(study, tmp_path):
    figure, finding = FINDINGS[study]
    done = python(MODELS / f"{study}.py", env=os.environ | {"BAYESLOGIT_REPORTS": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(finding, done.stdout), done.stdout
    assert (tmp_path / f"{figure}.png").stat().st_size > 10_000
