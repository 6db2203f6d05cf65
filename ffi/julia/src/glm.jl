# Generalised linear models, and products with a cached matrix.

const FAMILIES = ("normal_id", "bernoulli_logit", "binomial_logit", "poisson_log", "neg_binomial_2_log")

"""
    GLM(x, y, family; trials = nothing, backend = nothing, context = nothing)
    GLM(x)

A regression of `y` on the n by k matrix `x`, which has an observation in each row, in one of Stan's
NAME_glm families. With no `y` and no family, it serves the two products alone.
"""
struct GLM
    context::Context
    n::Int
    k::Int
    plan::Handle
end

function GLM(x, y = nothing, family = nothing; trials = nothing, place...)
    context, x = chosen_context(; place...), doubles(x, :x)
    ndims(x) == 2 || wrong_shape(:x, size(x), "(rows, columns); for one predictor, pass reshape(x, :, 1)")
    n, k = size(x)
    code = y === family === nothing ? 0 : choice(family, "family", FAMILIES, 1)
    y = code == 0 ? nothing : doubles(y, :y)
    y === nothing || size(y) == (n,) || wrong_shape(:y, size(y), "($n,), an outcome for each row of x")
    trials = trials === nothing ? nothing : one_or_each(trials, :trials, n)
    data = (put(context, permutedims(x), 1), put(context, y), put(context, trials))
    spec = CGLMSpec(family = code, x = address(data[1]), y = address(data[2]), trials = address(data[3]))
    GLM(context, n, k, GC.@preserve data new_plan(:ofg_glm_create, context, spec))
end

"""
    log_likelihood(glm, alpha, beta, auxiliary = nothing; gradient = true, pointwise = false)

The log likelihood at `alpha .+ x * beta`, constants included, as
`(; value, d_alpha, d_beta, d_auxiliary, pointwise)`. `auxiliary` is sigma or phi. It and `alpha` are
numbers, or have one for each row.
"""
function log_likelihood(glm::GLM, alpha, beta, auxiliary = nothing; gradient::Wanted = true, pointwise::Bool = false)
    check_wanted(gradient, Symbol[], :alpha, :beta, :auxiliary)
    size(beta) == (glm.k,) || wrong_shape(:beta, size(beta), "($(glm.k),), an element for each column of x")
    alpha, beta = input(one_or_each(alpha, :alpha, glm.n), :alpha, gradient), input(doubles(beta, :beta), :beta, gradient)
    auxiliary = auxiliary === nothing ? Input(nothing) : input(one_or_each(auxiliary, :auxiliary, glm.n), :auxiliary, gradient)
    value, terms = fill(NaN), pointwise ? zeros(glm.n) : nothing
    check(call(:ofg_glm_log_likelihood, glm.plan, CGLMCall, nothing; alpha, beta, auxiliary, value, pointwise = terms))
    (; value = value[], d_alpha = unwrapped(alpha.derivative), d_beta = beta.derivative,
        d_auxiliary = unwrapped(auxiliary.derivative), pointwise = terms)
end

function product_of(name::Symbol, glm::GLM, right, inner::Int, outer::Int)
    right = columns(right, :right, inner)
    product = similar(right, outer, size(right)[2:end]...)
    check(call(name, glm.plan, CGLMCall, nothing; right, product))
    product
end

"`x * right`. Its pullback is `multiply_transposed` of the adjoint."
multiply(glm::GLM, right) = product_of(:ofg_glm_multiply, glm, right, glm.k, glm.n)

"`x' * right`. Its pullback is `multiply` of the adjoint."
multiply_transposed(glm::GLM, right) = product_of(:ofg_glm_multiply_transposed, glm, right, glm.n, glm.k)
