"""Has brms write the programs of brms_models.R. The first use installs conda-forge's brms."""

from __future__ import annotations

import re
from pathlib import Path

import cmdstan

VERSION = "2.23.0"
MODELS = Path(__file__).with_name("brms_models.R")


def names() -> list[str]:
    return re.findall(r"(?m)^  (\w+) = model\(", MODELS.read_text())


def locate_rscript() -> Path:
    return cmdstan.locate_r_package("brms", VERSION, "r-cmdstanr", "r-jsonlite") / "Rscript"


def write_models(folder: Path, rows: int, *chosen: str) -> None:
    """Writes NAME.stan and NAME.json, for the chosen models or else for all."""
    cmdstan.check_output([locate_rscript(), MODELS, folder, str(rows), *chosen], "running brms")
