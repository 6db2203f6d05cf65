# Calibrates 100 buildings, each with its own weather and a thermostat, by Hamiltonian Monte Carlo.
# The model is that of examples/buildings.stan. The data are simulated.
#
# Usage: julia --project=ffi/julia ffi/julia/examples/buildings.jl

using LinearAlgebra, Offgrad, Random

const SOURCE = """
#include "offgrad_tables.stan"
vector house(real t, vector y, vector p, data vector outdoor, data vector sun, data vector heating) {
  real to_air = 1.5 * (y[3] - y[1]);
  real to_structure = 2 * (y[3] - y[2]);
  real lost = p[1] * (y[3] - offgrad_linear(t, 0, 1, outdoor));
  return [to_air + y[4] * offgrad_hold(t, 0, 1, heating), to_structure / p[2],
          p[3] * offgrad_linear(t, 0, 1, sun) - to_air - to_structure - lost, 0]';
}
vector thermostat(real t, vector y) { return [18 - y[1], y[1] - 22]'; }
vector relay(int i, real t, vector y) { return append_row(y[1:3], i == 1); }
real reading_lpdf(real indoor, vector y, real sigma) { return normal_lpdf(indoor | y[1], sigma); }
"""
const BUILDINGS, HOURS, NOISE = 100, 24, 0.2
const START = [18.0, 18.0, 18.0, 1.0]
# The prior of the logarithms of the heat loss, the capacity and the solar aperture.
const USUAL, SPREAD = log.([0.2, 12, 5]), 0.2

"Tables with a row for each hour from 0, and a column for each building."
function weather(rng)
    clock = mod.(0:HOURS, 24)
    fronts = 3 .+ 3randn(rng, 1, BUILDINGS) .+ cumsum(0.4randn(rng, HOURS + 1, BUILDINGS); dims = 1)
    (outdoor = fronts .+ 3cospi.((clock .- 15) / 12),
        sun = 0.4 * max.(0, 1 .- ((clock .- 12) / 4.5) .^ 2) .* (0.2 .+ 0.8rand(rng, 1, BUILDINGS)),
        heating = [6 <= hour < 9 || 16 <= hour < 23 ? 6.0 : 0.0 for hour in clock])
end

"Each building's log posterior of q = log(p), and its gradient. NaN marks a failed solve, which is refused."
function log_posterior(ensemble, q)
    p, z = exp.(q), (q .- USUAL) / SPREAD
    r = log_likelihood(ensemble, START, (; p, sigma = NOISE); gradient = :p)
    r.values' - sum(abs2, z; dims = 1) / 2, r.d_theta.p .* p - z / SPREAD
end

"A thermostat gives local modes, so each building starts from the best of many random points."
function best_start(rng, ensemble)
    best, level = repeat(USUAL, 1, BUILDINGS), fill(-Inf, 1, BUILDINGS)
    for _ in 1:1500
        q = USUAL .+ 1.3SPREAD * randn(rng, 3, BUILDINGS)
        fit = log_likelihood(ensemble, START, (p = exp.(q), sigma = NOISE); gradient = false).values'
        best, level = ifelse.(fit .> level, q, best), ifelse.(fit .> level, fit, level)
    end
    best
end

"Gauss-Newton steps towards the mode. It also gives a root of each building's covariance there."
function approximate(ensemble, indoor, start)
    q, roots = copy(start), Vector{Matrix{Float64}}(undef, BUILDINGS)
    for _ in 1:10
        s = solve(ensemble, START, exp.(q); sensitivities = :p)
        for b in 1:BUILDINGS
            J = exp.(q[:, b]) .* s.dy_dtheta[1, :, :, b] / NOISE
            precision = cholesky(J * J' + I / SPREAD^2)
            step = precision \ (J * (indoor[:, b] - s.y[1, :, b]) / NOISE - (q[:, b] - USUAL) / SPREAD^2)
            q[:, b] += step / max(2, 20norm(step))
            roots[b] = inv(precision.U)
        end
    end
    q, roots
end

"Buildings are independent, so each accepts or refuses its own proposal. It gives q[parameter, building, draw]."
function sample(rng, ensemble, q, roots; draws = 300, leaps = 4)
    times(matrices, x) = stack(matrices[b] * x[:, b] for b in 1:BUILDINGS)
    (level, slope), kept = log_posterior(ensemble, q), zeros(3, BUILDINGS, draws)
    for draw in 1:draws
        momentum, step = randn(rng, 3, BUILDINGS), 0.2 + 0.3rand(rng)
        energy, proposal, new_level, new_slope = level - sum(abs2, momentum; dims = 1) / 2, q, level, slope
        for _ in 1:leaps
            momentum += step / 2 * times(adjoint.(roots), new_slope)
            proposal += step * times(roots, momentum)
            new_level, new_slope = log_posterior(ensemble, proposal)
            momentum += step / 2 * times(adjoint.(roots), new_slope)
        end
        accepts = log.(rand(rng, 1, BUILDINGS)) .< new_level - sum(abs2, momentum; dims = 1) / 2 - energy
        q, level, slope = ifelse.(accepts, proposal, q), ifelse.(accepts, new_level, level), ifelse.(accepts, new_slope, slope)
        kept[:, :, draw] = q
    end
    kept
end

function main()
    rng = Xoshiro(1)
    ode = ODE(SOURCE; rhs = "house", guard = "thermostat", event = "relay", observation_model = "reading_lpdf",
        mass = [2, 1, 0, 1], outputs = [1], rtol = 1e-5)
    data, truth = weather(rng), USUAL .+ SPREAD * randn(rng, 3, BUILDINGS)
    indoor = solve(Ensemble(ode, 0, 1:HOURS; data), START, exp.(truth)).y[1, :, :] + NOISE * randn(rng, HOURS, BUILDINGS)

    ensemble = Ensemble(ode, 0, 1:HOURS; observations = indoor, data)
    draws = sample(rng, ensemble, approximate(ensemble, indoor, best_start(rng, ensemble))...)[:, :, 51:end]
    below = sum(draws .< truth; dims = 3) / size(draws, 3)
    errors = sum(draws; dims = 3)[1, :, 1] / size(draws, 3) - truth[1, :]
    println("share of the 90% intervals that hold the truth: ", count(0.05 .< below .< 0.95) / length(below))
    println("median error of the heat loss, in percent: ", 100sort(abs.(errors))[BUILDINGS÷2])
end

main()
