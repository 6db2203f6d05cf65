"""
Gaussian processes and ODE ensembles, with gradients, through offgrad's C library.

The last axis of an array runs over points or members.
"""
module Offgrad

import Libdl
import LinearAlgebra

export GP, ODE, marginal, predict, solve, pullback

include("abi.jl")
include("library.jl")
include("gp.jl")
include("ode.jl")

end
