"""
Stan functions, Gaussian processes, ODE ensembles and regressions, with gradients, through offgrad's
C library.

An array has the indices of its Stan type, and then an axis for points, records or members.
"""
module Offgrad

import Libdl

export GP, MatrixGP, marginal, latent, latent_pullback, cholesky_factor, cholesky_pullback, predict,
    predict_many, leave_one_out
export Likelihood, laplace, laplace_predict
export ODE, Ensemble, Doses, PerRecord, PerDose, solve, pullback, log_likelihood
export GLM, multiply, multiply_transposed
export Term, log_density, evaluate
export gp_marginal, gp_latent, gp_cholesky, gp_laplace, ode_solve, ode_log_likelihood,
    glm_log_likelihood, glm_multiply, glm_multiply_transposed, term_log_density, term_evaluate

include("abi.jl")
include("library.jl")
include("handles.jl")
include("arrays.jl")
include("source.jl")
include("arguments.jl")
include("term.jl")
include("gp.jl")
include("glm.jl")
include("laplace.jl")
include("ode.jl")
include("ensemble.jl")
include("differentiable.jl")

end
