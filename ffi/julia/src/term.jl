# Terms: any Stan function of cached data and parameters.

"""
    Term(source; data = (;), name = nothing, include_paths = [], backend = nothing, context = nothing)

The last function of the Stan `source`, or the one called `name`. `data` gives values to its
arguments by name, and the rest are each call's `theta`. If the function's name ends in _lp, its
result is what it adds to `target`, constants included.
"""
struct Term
    context::Context
    source::String
    signature::Signature
    data::Dict{Symbol,Bound}
    parameters::Parameters
    plans::Recent{Tuple{Handle,Vector{Int}}}  # with the size of the result
end

function Term(source::AbstractString; data::DataByName = (;), name::Name = nothing, include_paths = String[], place...)
    context, source = chosen_context(; place...), expanded(source, include_paths)
    head = signature(source, name, "term", 0)
    data = bind_all((value, formal) -> bound_by_axes(context, value, formal, nothing), head.formals, data)
    Term(context, source, head, data, Parameters(head.formals, data, nothing), fieldtype(Term, :plans)())
end

function plan_for(term::Term, arrays::Vector{Array{Float64}})::Tuple{Handle,Vector{Int}}
    remembered(term.plans, sizes_of(term.parameters, arrays)) do
        kept, rank, dims = Any[term], Ref{Int64}(0), zeros(Int64, 4)
        spec = CTermSpec(source = CSource(text = pointer(term.source)),
            var"function" = c_function(term.signature, term.data, term.parameters, arrays, kept))
        plan = GC.@preserve kept new_plan(:ofg_term_create, term.context, spec)
        check(ccall(symbol(:ofg_term_result_dims), Int32, (Ptr{Cvoid}, Ref{Int64}, Ptr{Int64}), plan, rank, dims))
        plan, dims[1:rank[]]
    end
end

"""
    log_density(term, theta = (); gradient = true)

The value of a function that returns a scalar, and its gradient, as `(; value, d_theta)`.
"""
function log_density(term::Term, theta = (); gradient::Wanted = true)
    p, value = term.parameters, fill(NaN)
    term.signature.result.rank == 0 ||
        wrong_argument("$(term.signature.name) returns no scalar, so it is no log density; use evaluate and pullback")
    check_wanted(gradient, p.names)
    arrays = read_theta(p, theta)
    filled = inputs(p, arrays, gradient)
    check(call(:ofg_term_log_density, plan_for(term, arrays)[1], CTermCall, filled; value))
    (; value = value[], d_theta = arranged(p, theta, filled, gradient))
end

result_size(term::Term, theta)::Dims = Tuple(plan_for(term, read_theta(term.parameters, theta))[2])

"""
    evaluate(term, theta = ())

The function's result, with Stan's indices.
"""
function evaluate(term::Term, theta = ())
    arrays, result = read_theta(term.parameters, theta), term.signature.result
    plan, dims = plan_for(term, arrays)
    value = Array{Float64}(undef, dims[stored_order(result, result.rank)]...)
    check(call(:ofg_term_evaluate, plan, CTermCall, inputs(term.parameters, arrays, false); value = vec(value)))
    unwrapped(shown(value, result))
end

"""
    pullback(term, adjoint, theta; gradient = true)

The gradient of `sum(adjoint .* evaluate(term, theta))`, as `(; d_theta)`.
"""
function pullback(term::Term, adjoint, theta; gradient::Wanted = true)
    p, adjoint = term.parameters, doubles(adjoint, :adjoint)
    check_wanted(gradient, p.names)
    arrays = read_theta(p, theta)
    plan, dims = plan_for(term, arrays)
    size(adjoint) == Tuple(dims) || wrong_shape(:adjoint, size(adjoint), "that of the result, $(Tuple(dims))")
    filled = inputs(p, arrays, gradient)
    check(call(:ofg_term_pullback, plan, CTermCall, filled; adjoint = vec(stored(adjoint, term.signature.result))))
    (; d_theta = arranged(p, theta, filled, gradient))
end
