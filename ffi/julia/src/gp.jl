# Gaussian processes. C = K + Diagonal(noise_variance), and L is its lower Cholesky factor.

abstract type Covariance end

const GP_METHODS = ("auto", "dense", "state_space", "vecchia")

"""
    GP(x; kernel = "matern52", method = "auto", counts = nothing, noise_per = nothing, data = (;),
       name = nothing, include_paths = [], backend = nothing, context = nothing)

A Gaussian process on the points `x`: a vector, or a matrix with a point in each column. `kernel` is
a built-in's name, built-ins joined by + and *, or Stan source whose last function, or the one called
`name`, is `real k(vector a, vector b, ...)`. `data` gives values to its arguments by name, and the
rest are each call's `theta`. `counts` splits the points into consecutive, independent groups.
`noise_per`, "point" or "group", says what a vector of noise variances is for. `method` is "dense",
"state_space", or "auto" for the cheaper of those, which are both exact. "vecchia" approximates, with the
keywords `neighbours` (30) and `order`, "max_min" or "given".
"""
struct GP <: Covariance
    context::Context
    n::Int
    dimensions::Int
    x::Handle
    counts::Union{Handle,Nothing}
    groups::Int
    noise_per::Int
    options::Dict{Symbol,Int}
    source::Union{String,Nothing}
    kernel::Signature
    data::Dict{Symbol,Bound}
    parameters::Parameters
    plans::Recent{Handle}
end

function points(x, name::Symbol)::Matrix{Float64}
    x = doubles(x, name)
    ndims(x) in (1, 2) || wrong_shape(name, size(x), "(points,) or (dimensions, points)")
    ndims(x) == 1 ? reshape(x, 1, :) : x
end

"Each built-in of an expression takes a vector."
function built_in(expression::String)::Signature
    terms = count(r"\w+", expression)
    formals = Formal[Formal(terms > 1 ? Symbol(:theta, i) : :theta, TYPE_VECTOR, 1, false) for i in 1:terms]
    Signature(expression, Formal(:k, TYPE_REAL, 0, false), Formal[], formals)
end

function GP(x; kernel::AbstractString = "matern52", method = "auto", neighbours::Integer = 0,
    order = "max_min", counts = nothing, noise_per = nothing,
    data::DataByName = (;), name::Name = nothing, include_paths = String[], place...)
    context, x, counts = chosen_context(; place...), points(x, :x), integer_list(counts, :counts)
    source = occursin(r"^[\w+*() ]+\z", kernel) ? nothing : expanded(kernel, include_paths)
    head = source === nothing ? built_in(String(kernel)) : signature(source, name, "kernel", 2)
    data = bind_all((value, formal) -> bound_by_axes(context, value, formal, "group"), head.formals, data)
    noise_per = noise_per === nothing ? 0 : choice(noise_per, "noise_per", ("point", "group"), 1)
    options = Dict(:method => choice(method, "method", GP_METHODS, 0), :neighbours => Int(neighbours),
        :order => choice(order, "order", ("max_min", "given"), 0))
    GP(context, size(x, 2), size(x, 1), put(context, x, 1), put(context, counts),
        counts === nothing ? 1 : length(counts), noise_per, options, source, head, data,
        Parameters(head.formals, data, "group"), Recent{Handle}())
end

function plan_for(gp::GP, arrays::Vector{Array{Float64}})::Handle
    remembered(gp.plans, sizes_of(gp.parameters, arrays)) do
        lengths, kept = [:GP => gp.groups; member_axes(gp.parameters, arrays, gp.data)], Any[gp]
        agree(lengths, "group") == gp.groups ||
            wrong_shape("an argument has an axis for groups, but the GP has one group; give it counts")
        GC.@preserve kept new_plan(:ofg_gp_create, gp.context, CGPSpec(; gp.options...,
            source = CSource(text = gp.source === nothing ? C_NULL : pointer(gp.source)),
            kernel = c_function(gp.kernel, gp.data, gp.parameters, arrays, kept),
            x = address(gp.x), counts = address(gp.counts)))
    end
end

"The method that serves parameters of these sizes."
function method(gp::GP, theta)::String
    code = Ref{Int64}(0)
    plan = plan_for(gp, read_theta(gp.parameters, theta))
    check(ccall(symbol(:ofg_gp_method), Int32, (Ptr{Cvoid}, Ref{Int64}), plan, code))
    GP_METHODS[code[]+1]
end

"""
    MatrixGP(n; backend = nothing, context = nothing)

A Gaussian process of `n` points whose `theta` is the symmetric matrix K itself.
"""
struct MatrixGP <: Covariance
    context::Context
    n::Int
    counts::Nothing
    groups::Int
    noise_per::Int
    parameters::Parameters
    plan::Handle
end

function MatrixGP(n::Integer; place...)
    context, parameters = chosen_context(; place...), Parameters([Formal(:K, TYPE_MATRIX, 2, false)], Dict{Symbol,Bound}(), nothing)
    MatrixGP(context, n, nothing, 1, 0, parameters, new_plan(:ofg_gp_create_matrix, context, Int(n)))
end

plan_for(gp::MatrixGP, arrays::Vector{Array{Float64}})::Handle =
    size(arrays[1]) == (gp.n, gp.n) ? gp.plan : wrong_shape(:K, size(arrays[1]), "$((gp.n, gp.n))")

"What every form gives: the derivatives for theta and the noise, and the groups' verdicts."
function call_gp(name::Symbol, gp::Covariance, theta, noise_variance, wanted::Wanted; fields...)
    p, status = gp.parameters, zeros(Int32, gp.groups)
    arrays = read_theta(p, theta)
    filled = inputs(p, arrays, wanted)
    noise = input(one_or_each(noise_variance, :noise_variance, gp.n, gp.groups), :noise_variance, wanted)
    code = call(name, plan_for(gp, arrays), CGPCall, filled; noise_variance = noise, gp.noise_per, status, fields...)
    gp.counts === nothing && check(code)
    message = verdict(code, status)
    (; d_theta = arranged(p, theta, filled, wanted), d_noise_variance = unwrapped(noise.derivative),
        ok = iszero.(status), message)
end

"""
    marginal(gp, y, theta, noise_variance = 0; gradient = true)

The log density of `y`, or of its independent columns, under N(0, C), as
`(; value, d_theta, d_noise_variance, d_y, values, ok, message)`. `values` has each group's.
"""
function marginal(gp::Covariance, y, theta, noise_variance = 0; gradient::Wanted = true)
    check_wanted(gradient, gp.parameters.names, :noise_variance, :y)
    y, values = input(columns(y, :y, gp.n), :y, gradient), zeros(gp.groups)
    r = call_gp(:ofg_gp_marginal, gp, theta, noise_variance, gradient; y, value = values)
    (; value = isempty(r.message) ? sum(values) : -Inf, r.d_theta, r.d_noise_variance, d_y = y.derivative, values,
        r.ok, r.message)
end

"""
    latent(gp, z, theta, noise_variance = 0)

f = L z, as `(; f, ok, message)`.
"""
function latent(gp::Covariance, z, theta, noise_variance = 0)
    z = columns(z, :z, gp.n)
    f = similar(z)
    r = call_gp(:ofg_gp_latent, gp, theta, noise_variance, false; z = Input(z), f)
    (; f, r.ok, r.message)
end

"""
    latent_pullback(gp, f_adjoint, z, theta, noise_variance = 0; gradient = true)

The gradient of `sum(f_adjoint .* f)`, as `(; d_z, d_theta, d_noise_variance, ok, message)`.
"""
function latent_pullback(gp::Covariance, f_adjoint, z, theta, noise_variance = 0; gradient::Wanted = true)
    check_wanted(gradient, gp.parameters.names, :noise_variance, :z)
    z, f_adjoint = input(columns(z, :z, gp.n), :z, gradient), doubles(f_adjoint, :f_adjoint)
    size(f_adjoint) == size(z.value) || wrong_shape(:f_adjoint, size(f_adjoint), "that of z, $(size(z.value))")
    (; d_z = z.derivative, call_gp(:ofg_gp_latent_pullback, gp, theta, noise_variance, gradient; z, f_adjoint)...)
end

"""
    cholesky_factor(gp, theta, noise_variance = 0)

L, with zeros above the diagonal.
"""
function cholesky_factor(gp::Covariance, theta, noise_variance = 0)::Matrix{Float64}
    factor = Matrix{Float64}(undef, gp.n, gp.n)
    call_gp(:ofg_gp_cholesky, gp, theta, noise_variance, false; factor)
    factor
end

"""
    cholesky_pullback(gp, factor_adjoint, theta, noise_variance = 0; gradient = true)

The gradient of `sum(factor_adjoint .* L)`, as `(; d_theta, d_noise_variance, ok, message)`.
"""
function cholesky_pullback(gp::Covariance, factor_adjoint, theta, noise_variance = 0; gradient::Wanted = true)
    check_wanted(gradient, gp.parameters.names, :noise_variance)
    factor_adjoint = doubles(factor_adjoint, :factor_adjoint)
    size(factor_adjoint) == (gp.n, gp.n) || wrong_shape(:factor_adjoint, size(factor_adjoint), "$((gp.n, gp.n))")
    call_gp(:ofg_gp_cholesky_pullback, gp, theta, noise_variance, gradient; factor_adjoint)
end

"""
    leave_one_out(gp, y, theta, noise_variance = 0)

The distribution of each `y[i]` given the rest of its group, and its log density there, as
`(; log_densities, mean, variance, ok, message)`.
"""
function leave_one_out(gp::Covariance, y, theta, noise_variance = 0)
    y = columns(y, :y, gp.n)
    outputs = (log_densities = similar(y), mean = similar(y), variance = zeros(gp.n))
    r = call_gp(:ofg_gp_leave_one_out, gp, theta, noise_variance, false; y = Input(y), outputs...)
    (; outputs..., r.ok, r.message)
end

term_bits(::Nothing)::UInt64 = 0
function term_bits(terms)::UInt64
    !isempty(terms) && all(in(1:64), terms) || wrong_argument("terms is $terms, but must list some of the kernel's terms, from 1")
    mapreduce(term -> UInt64(1) << (Int(term) - 1), |, terms)
end

"A prediction's own inputs, and room for its outputs. `columns_of_y` is () for a vector."
function prediction(gp::GP, x_new, columns_of_y::Tuple; new_noise_variance = 0, covariance::Bool = false, normals = nothing)
    x_new = points(x_new, :x_new)
    size(x_new, 1) == gp.dimensions || wrong_shape(:x_new, size(x_new), "($(gp.dimensions), new points)")
    k = size(x_new, 2)
    normals = normals === nothing ? nothing : columns(normals, :normals, k)
    outputs = (mean = zeros(k, columns_of_y...), variance = zeros(k), covariance = covariance ? zeros(k, k) : nothing,
        draws = normals === nothing ? nothing : similar(normals))
    (; x_new, normals, new_noise_variance = one_or_each(new_noise_variance, :new_noise_variance, k)), outputs
end

"""
    predict(gp, x_new, y, theta, noise_variance = 0; new_noise_variance = 0, covariance = false,
            normals = nothing, terms = nothing)

The distribution of the latent function at `x_new` given `y`, plus noise of `new_noise_variance`, as
`(; mean, variance, covariance, draws)`. Each column of `normals` gives a joint draw. `terms` lists those
of a sum of kernels whose part is wanted, from 1.
"""
function predict(gp::GP, x_new, y, theta, noise_variance = 0; terms = nothing, options...)
    y = columns(y, :y, gp.n)
    new, outputs = prediction(gp, x_new, size(y)[2:end]; options...)
    call_gp(:ofg_gp_predict, gp, theta, noise_variance, false; y = Input(y), terms = term_bits(terms), new..., outputs...)
    outputs
end

"""
    predict_many(gp, x_new, y, theta, noise_variance = 0; new_noise_variance = 0, normals = nothing, terms = nothing)

As `predict`, for many sets of hyperparameters, such as a posterior's draws. Each input but `x_new` may
have a last axis for the sets, and so do the results, `(; mean, variance, draws)`. A set has one column of
`y` and of `normals`. A noise for each point is a matrix with a row for each.
"""
function predict_many(gp::GP, x_new, y, theta, noise_variance = 0; new_noise_variance = 0, normals = nothing, terms = nothing)
    p, arrays, y = gp.parameters, read_theta(gp.parameters, theta), columns(y, :y, gp.n)
    noise, new_noise = doubles(noise_variance, :noise_variance), doubles(new_noise_variance, :new_noise_variance)
    is_per_point = ndims(noise) == 2
    is_per_point && columns(noise, :noise_variance, gp.n)
    new, _ = prediction(gp, x_new, (); normals)
    lengths = [:y => size(y, 2), :noise_variance => is_per_point ? size(noise, 2) : length(noise),
        :new_noise_variance => length(new_noise), :normals => normals === nothing ? 1 : size(normals, 2)]
    sets = agree([lengths; member_axes(p, arrays, Dict{Symbol,Bound}())], "set")
    room() = zeros(size(new.x_new, 2), sets)
    outputs = (mean = room(), variance = room(), draws = normals === nothing ? nothing : room())
    sets == 0 && return outputs
    of_one = Array{Float64}[zeros(size(array)[1:formal.rank]) for (formal, array) in zip(p.formals, arrays)]
    check(call(:ofg_gp_predict, plan_for(gp, of_one), CGPCall, inputs(p, arrays, false); sets, terms = term_bits(terms),
        noise_per = Int(is_per_point), noise_variance = Input(noise), y = Input(y), new.x_new, new.normals,
        new_noise_variance = new_noise, outputs...))
    outputs
end
