# The Laplace approximation, which integrates a GP's latent values out of a likelihood.

const AUXILIARY = Dict("normal_id" => :sigma, "neg_binomial_2_log" => :phi)

"""
    Likelihood(gp, family; trials = nothing, index = nothing, data = (;), name = nothing,
               include_paths = [], tolerance = 1e-9, max_steps = 500)

How observations depend on eta = mean + f, where f has the prior `gp`. `family` is a GLM's, or Stan
source whose last function, or the one called `name`, is `real f(real y, real eta, ...)`. `data` gives
values to its arguments by name, and the rest are each call's `auxiliary`. `index` has each
observation's point.
"""
struct Likelihood
    gp::Covariance
    rows::Int
    source::Union{String,Nothing}
    signature::Union{Signature,Nothing}
    settings::@NamedTuple{family::Int, tolerance::Float64, max_steps::Int}
    trials::Union{Handle,Nothing}
    index::Union{Handle,Nothing}
    data::Dict{Symbol,Bound}
    parameters::Parameters
    plans::Recent{Handle}
end

function Likelihood(gp::Covariance, family::Union{AbstractString,Symbol}; trials = nothing, index = nothing,
    data::DataByName = (;), name::Name = nothing, include_paths = String[], tolerance::Real = 1e-9, max_steps::Integer = 500)
    tolerance > 0 && max_steps > 0 || wrong_argument("tolerance and max_steps must be positive, not $tolerance and $max_steps")
    family, index = String(family), integer_list(index, :index)
    rows, source = index === nothing ? gp.n : length(index), occursin(r"[{#]", family) ? expanded(family, include_paths) : nothing
    head = source === nothing ? nothing : signature(source, name, "likelihood", 2)
    formals = head === nothing ? Formal[] : head.formals
    data = bind_all((value, formal) -> bound_by_axes(gp.context, value, formal, "observation"), formals, data)
    haskey(AUXILIARY, family) && push!(formals, Formal(AUXILIARY[family], TYPE_REAL, 0, false))
    trials = trials === nothing ? nothing : integers(one_or_each(trials, :trials, rows), :trials)
    settings = (; family = source === nothing ? choice(family, "family", FAMILIES, 1) : 0, tolerance, max_steps)
    Likelihood(gp, rows, source, head, settings, put(gp.context, trials), put(gp.context, index), data,
        Parameters(formals, data, "observation"), Recent{Handle}())
end

function plan_for(l::Likelihood, prior::Vector{Array{Float64}}, own::Vector{Array{Float64}})::Handle
    remembered(l.plans, [sizes_of(l.gp.parameters, prior); sizes_of(l.parameters, own)]) do
        agree([:y => l.rows; member_axes(l.parameters, own, l.data)], "observation")
        gp = plan_for(l.gp, prior)
        kept = Any[l, gp]
        GC.@preserve kept new_plan(:ofg_laplace_create, l.gp.context, CLaplaceSpec(; l.settings..., gp = address(gp),
            source = CSource(text = l.source === nothing ? C_NULL : pointer(l.source)),
            likelihood = c_function(l.signature, l.data, l.parameters, own, kept),
            trials = address(l.trials), index = address(l.index)))
    end
end

"What both forms give: the derivatives."
function call_laplace(name::Symbol, l::Likelihood, y, theta, noise_variance, mean, auxiliary, start, wanted::Wanted; fields...)
    gp, y = l.gp, doubles(y, :y)
    size(y) == (l.rows,) || wrong_shape(:y, size(y), "($(l.rows),); a Likelihood's index allows other lengths")
    start === nothing || size(start) == (gp.n,) || wrong_shape(:start, size(start), "($(gp.n),)")
    prior, own, wants_own = read_theta(gp.parameters, theta), read_theta(l.parameters, auxiliary), wants(wanted, :auxiliary)
    of_prior, of_own = inputs(gp.parameters, prior, wanted), inputs(l.parameters, own, wants_own)
    noise = input(one_or_each(noise_variance, :noise_variance, gp.n), :noise_variance, wanted)
    mean = input(one_or_each(mean, :mean, l.rows), :mean, wanted)
    check(call(name, plan_for(l, prior, own), CLaplaceCall, Input[of_prior; of_own]; y, mean, noise_variance = noise,
        start = start === nothing ? nothing : doubles(start, :start), fields...))
    (d_theta = arranged(gp.parameters, theta, of_prior, wanted), d_noise_variance = unwrapped(noise.derivative),
        d_mean = unwrapped(mean.derivative), d_auxiliary = arranged(l.parameters, auxiliary, of_own, wants_own))
end

"""
    laplace(likelihood, y, theta, noise_variance = 0; mean = 0, auxiliary = (), start = nothing, gradient = true)

The Laplace approximation to log p(y), with f ~ N(0, C) integrated out, as
`(; value, mode, variance, steps, d_theta, d_noise_variance, d_mean, d_auxiliary)`. `auxiliary` has the
likelihood's parameters, such as sigma or phi. `start` is a guess at the mode of f.
"""
function laplace(l::Likelihood, y, theta, noise_variance = 0; mean = 0, auxiliary = (), start = nothing, gradient::Wanted = true)
    check_wanted(gradient, l.gp.parameters.names, :noise_variance, :mean, :auxiliary)
    value, steps, mode, variance = fill(NaN), fill(Int32(0)), zeros(l.gp.n), zeros(l.gp.n)
    derivatives = call_laplace(:ofg_laplace_marginal, l, y, theta, noise_variance, mean, auxiliary, start, gradient;
        value, steps, mode, variance)
    (; value = value[], mode, variance, steps = Int(steps[]), derivatives...)
end

"""
    laplace_predict(likelihood, x_new, y, theta, noise_variance = 0; mean = 0, auxiliary = (), start = nothing,
                    new_noise_variance = 0, covariance = false, normals = nothing)

The approximate distribution of f at `x_new`, without the mean, as `predict` gives it.
"""
function laplace_predict(l::Likelihood, x_new, y, theta, noise_variance = 0; mean = 0, auxiliary = (), start = nothing, options...)
    l.gp isa GP || wrong_argument("a prediction needs a GP with a kernel, and not a MatrixGP")
    new, outputs = prediction(l.gp, x_new, (); options...)
    call_laplace(:ofg_laplace_predict, l, y, theta, noise_variance, mean, auxiliary, start, false; new...,
        new_mean = outputs.mean, new_variance = outputs.variance, new_covariance = outputs.covariance, outputs.draws)
    outputs
end
