"""The manual's programs, each of which estimates the noise that it simulated."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[2] / "docs/jax-pymc.md"
PROGRAMS = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.mark.parametrize(("number", "noise"), [(0, 0.3), (1, 0.05)])
def test_a_program_runs(number, noise, tmp_path):
    assert len(PROGRAMS) == 2
    script = tmp_path / "fit.py"
    script.write_text(PROGRAMS[number] + 'if __name__ == "__main__": print("\\n", sigma)\n')
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) == pytest.approx(noise, rel=0.3)
