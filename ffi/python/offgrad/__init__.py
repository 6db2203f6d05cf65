"""The expensive term of a Bayesian model, and its gradient, on a GPU or the CPU."""

from . import _abi, stan
from ._abi import PREFIX
from ._arguments import PerDose, PerRecord
from ._dosing import Doses
from ._errors import Error, Rejected
from ._glm import GLM
from ._gp import GP, MatrixGP
from ._handles import Context, Plan, default_context
from ._kernel import Kernel
from ._laplace import Laplace, Likelihood
from ._ode import ODE, Ensemble
from ._results import (
    GLMLikelihood,
    GPPullback,
    Latent,
    LeaveOneOut,
    Marginal,
    ODELikelihood,
    ODEPullback,
    Prediction,
    Solution,
    Statistics,
    TermDensity,
    TermPullback,
)
from ._study import Study, read_study
from ._term import Term

__version__: str = _abi.library.ofg_version().decode()
__all__ = [
    "GLM", "GP", "ODE", "PREFIX", "Context", "Doses", "Ensemble", "Error", "GLMLikelihood",
    "GPPullback", "Kernel", "Latent", "LeaveOneOut", "Marginal", "MatrixGP", "ODELikelihood",
    "ODEPullback", "PerDose", "PerRecord", "Plan", "Prediction", "Rejected", "Solution",
    "Statistics", "Study", "Term", "TermDensity", "TermPullback", "default_context", "read_study",
    "stan", "Laplace", "Likelihood",
]  # fmt: skip
