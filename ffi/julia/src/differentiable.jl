# Functions that return only a value, for models that are differentiated as a whole. A rejected log
# density is -Inf, and any other rejected result is NaN. A rejected call's derivatives are zero.

"`f()`, or `nothing` if it rejects."
function unless_rejected(f::F) where {F}
    try
        f()
    catch failure
        failure isa Rejected || rethrow()
        nothing
    end
end

has_failed(r)::Bool = r === nothing || !isempty(get(r, :message, ""))
density(r)::Float64 = has_failed(r) ? -Inf : r.value
result_or_nan(f::F, dims::G) where {F,G} = @something unless_rejected(f) unwrapped(fill(NaN, dims()))

"The value of a function that returns a scalar, or what an _lp function adds to `target`."
term_log_density(term::Term, theta) = density(unless_rejected(() -> log_density(term, theta; gradient = false)))

"The function's result, with Stan's indices."
term_evaluate(term::Term, theta) = result_or_nan(() -> evaluate(term, theta), () -> result_size(term, theta))

"log N(y | 0, C), constants included, summed over groups and over the columns of y."
gp_marginal(gp::Covariance, y, theta, noise_variance) =
    density(unless_rejected(() -> marginal(gp, y, theta, noise_variance; gradient = false)))
gp_marginal(gp::Covariance, y, theta) = gp_marginal(gp, y, theta, 0)

"f = L z, where L is the lower Cholesky factor of C."
gp_latent(gp::Covariance, z, theta, noise_variance) =
    result_or_nan(() -> latent(gp, z, theta, noise_variance).f, () -> size(z))
gp_latent(gp::Covariance, z, theta) = gp_latent(gp, z, theta, 0)

"L, with zeros above the diagonal."
gp_cholesky(gp::Covariance, theta, noise_variance) =
    result_or_nan(() -> cholesky_factor(gp, theta, noise_variance), () -> (gp.n, gp.n))
gp_cholesky(gp::Covariance, theta) = gp_cholesky(gp, theta, 0)

"The Laplace approximation to log p(y), with f ~ N(0, C) integrated out."
gp_laplace(likelihood::Likelihood, y, theta, noise_variance, mean, auxiliary) =
    density(unless_rejected(() -> laplace(likelihood, y, theta, noise_variance; mean, auxiliary, gradient = false)))
gp_laplace(likelihood::Likelihood, y, theta, noise_variance, mean) = gp_laplace(likelihood, y, theta, noise_variance, mean, ())

"`y[state, time, member]`, or with counts `y[state, record]`."
ode_solve(e::Ensemble, y0, theta) = result_or_nan(() -> solve(e, y0, theta).y, () -> prepare(e, e.solving, y0, theta)[1].y)
ode_solve(e::Ensemble, y0) = ode_solve(e, y0, ())

"The sum of the observation model over all records."
ode_log_likelihood(e::Ensemble, y0, theta) = density(unless_rejected(() -> log_likelihood(e, y0, theta; gradient = false)))
ode_log_likelihood(e::Ensemble, y0) = ode_log_likelihood(e, y0, ())

"The log likelihood at `alpha .+ x * beta`, constants included."
glm_log_likelihood(glm::GLM, alpha, beta, auxiliary) =
    density(unless_rejected(() -> log_likelihood(glm, alpha, beta, auxiliary; gradient = false)))
glm_log_likelihood(glm::GLM, alpha, beta) = glm_log_likelihood(glm, alpha, beta, nothing)

"`x * right`."
glm_multiply(glm::GLM, right) = result_or_nan(() -> multiply(glm, right), () -> (glm.n, size(right)[2:end]...))

"`x' * right`."
glm_multiply_transposed(glm::GLM, right) =
    result_or_nan(() -> multiply_transposed(glm, right), () -> (glm.k, size(right)[2:end]...))

"""
    value_and_pullback(f, object, inputs...)

`f(object, inputs...)` for one of the functions above, and a function that takes that result's adjoint
to a tuple with each input's derivative. `nothing` stands for zero, and `missing` for one that offgrad
lacks. The derivative for a large system's y0 is a function that computes it, since that takes one more solve.
"""
function value_and_pullback end

scaled(::Nothing, adjoint) = nothing
scaled(derivatives::Union{Tuple,NamedTuple}, adjoint) = map(each -> scaled(each, adjoint), derivatives)
scaled(later::Function, adjoint) = () -> scaled(later(), adjoint)
scaled(derivative, adjoint) = adjoint * derivative

"Those fields of a call's result, or zeros if it has failed."
picked(r, names::Symbol...) = map(name -> has_failed(r) ? nothing : r[name], names)

"A log density gives its gradient in the same call."
function density_rule(f::F, names::Symbol...) where {F}
    r = unless_rejected(f)
    density(r), adjoint -> scaled(picked(r, names...), adjoint)
end

map_rule(value, f::F, names::Symbol...) where {F} = value, adjoint -> picked(unless_rejected(() -> f(adjoint)), names...)

"The results of `f(gradient)`, where a missing d_y0 is put off until it is needed."
function with_y0(f::F) where {F}
    r = f(true)
    r.d_y0 === nothing ? (; r..., d_y0 = () -> only(picked(unless_rejected(() -> f(:y0)), :d_y0))) : r
end

value_and_pullback(::typeof(term_log_density), term::Term, theta) = density_rule(() -> log_density(term, theta), :d_theta)

value_and_pullback(::typeof(term_evaluate), term::Term, theta) =
    map_rule(term_evaluate(term, theta), adjoint -> pullback(term, adjoint, theta), :d_theta)

value_and_pullback(::typeof(gp_marginal), gp::Covariance, y, theta, noise) =
    density_rule(() -> marginal(gp, y, theta, noise), :d_y, :d_theta, :d_noise_variance)

value_and_pullback(::typeof(gp_latent), gp::Covariance, z, theta, noise) = map_rule(gp_latent(gp, z, theta, noise),
    adjoint -> latent_pullback(gp, adjoint, z, theta, noise), :d_z, :d_theta, :d_noise_variance)

value_and_pullback(::typeof(gp_cholesky), gp::Covariance, theta, noise) = map_rule(gp_cholesky(gp, theta, noise),
    adjoint -> cholesky_pullback(gp, adjoint, theta, noise), :d_theta, :d_noise_variance)

function value_and_pullback(::typeof(gp_laplace), likelihood::Likelihood, y, theta, noise, mean, auxiliary)
    value, pull = density_rule(() -> laplace(likelihood, y, theta, noise; mean, auxiliary),
        :d_theta, :d_noise_variance, :d_mean, :d_auxiliary)
    value, adjoint -> (missing, pull(adjoint)...)
end

value_and_pullback(::typeof(ode_solve), e::Ensemble, y0, theta) = map_rule(ode_solve(e, y0, theta),
    adjoint -> with_y0(gradient -> pullback(e, adjoint, y0, theta; gradient)), :d_y0, :d_theta)

value_and_pullback(::typeof(ode_log_likelihood), e::Ensemble, y0, theta) =
    density_rule(() -> with_y0(gradient -> log_likelihood(e, y0, theta; gradient)), :d_y0, :d_theta)

value_and_pullback(::typeof(glm_log_likelihood), glm::GLM, alpha, beta, auxiliary) =
    density_rule(() -> log_likelihood(glm, alpha, beta, auxiliary), :d_alpha, :d_beta, :d_auxiliary)

value_and_pullback(::typeof(glm_multiply), glm::GLM, right) =
    map_rule(glm_multiply(glm, right), adjoint -> (; d_right = multiply_transposed(glm, adjoint)), :d_right)

value_and_pullback(::typeof(glm_multiply_transposed), glm::GLM, right) =
    map_rule(glm_multiply_transposed(glm, right), adjoint -> (; d_right = multiply(glm, adjoint)), :d_right)
