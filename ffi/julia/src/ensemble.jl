# Plans and calls of an ensemble. A member that fails clears its `ok`.

"Members share no data that is per record."
function check_records(e::Ensemble, name::Symbol, data::Bound, members::Int)::Nothing
    (data.scope != PER_RECORD || e.times[:counts] !== nothing || data.members == members) && return
    wrong_shape("$name is for one member, but needs last axes of ($(e.record_axis) times, $members members)")
end

function ensemble_plan(e::Ensemble, p::Parameters, arrays, states::Int, members::Int)::Handle
    ode, kept = e.ode, Any[e]
    all(==(states), ode.mass_size) || wrong_shape(:mass, ode.mass_size, "$((states, states)) or ($states,)")
    function struct_of(signature)
        for formal in (signature === nothing ? () : signature.formals)
            haskey(e.data, formal.name) && check_records(e, formal.name, e.data[formal.name], members)
        end
        c_function(signature, e.data, p, arrays, kept)
    end
    addresses(handles) = (name => address(handle) for (name, handle) in handles if name != :dur)
    fits, f = p === e.fitting && e.observations !== nothing, map(struct_of, ode.functions)
    fits && check_records(e, :observations, e.observations, members)
    GC.@preserve kept new_plan(:ofg_ode_create, ode.context, CODESpec(; states, members, ode.settings...,
        addresses(ode.data)..., addresses(e.times)..., source = CSource(text = pointer(ode.source)),
        f.rhs, f.initial_state, f.guard, f.event, doses = CDoses(; addresses(e.doses)..., model = f.dose_model),
        dose_dur = address(get(e.doses, :dur, nothing)),
        observation_model = struct_of(fits ? ode.observation_model : nothing),
        observations = fits ? c_argument(e.observations) : CArgument()))
end

"The layout for a call's inputs, and those as doubles."
function prepare(e::Ensemble, p::Parameters, y0, theta)
    start, arrays = doubles(y0, :y0), read_theta(p, theta)
    ndims(start) in (1, 2) || wrong_shape(:y0, size(start), "(states,) or (states, members)")
    states = size(start, 1)
    layout = remembered(e.layouts, push!(sizes_of(p, arrays), states, size(start, 2), p === e.fitting)) do
        members = agree([e.lengths; member_axes(p, arrays, e.data); :y0 => size(start, 2)], "member")
        plan = ensemble_plan(e, p, arrays, states, members)
        records = e.times[:counts] === nothing ? (e.record_axis, members) : (e.record_axis,)
        is_large = ccall(symbol(:ofg_ode_is_large), Int32, (Ptr{Cvoid},), plan) != 0
        Layout(plan, members, (something(e.ode.outputs, states), records...), is_large)
    end
    layout, start, arrays
end

"Whether, for inputs of these sizes, the system is linear and is solved exactly."
is_exact(e::Ensemble, y0, theta = ())::Bool =
    ccall(symbol(:ofg_ode_is_exact), Int32, (Ptr{Cvoid},), prepare(e, e.solving, y0, theta)[1].plan) != 0

"A large system's derivative for y0 takes an adjoint, so it is given only if it is named."
wants_y0(wanted::Wanted, layout::Layout)::Bool = wanted === true ? !layout.is_large : wants(wanted, :y0)

"What every form gives: the members' verdicts."
function call_ode(name::Symbol, layout::Layout, filled::Vector{Input}, statistics::Bool; fields...)
    status, counts() = zeros(Int32, layout.members), zeros(Int32, layout.members)
    counted = statistics ? (accepted_steps = counts(), rejected_steps = counts(), evaluations = counts(),
        failure_time = zeros(layout.members)) : nothing
    code = call(name, layout.plan, CODECall, filled; status, fields..., something(counted, (;))...)
    (; ok = iszero.(status), message = verdict(code, status), status, statistics = counted)
end

"""
    solve(ensemble, y0, theta = (); sensitivities = false, statistics = false)
    solve(ode, y0, t0, ts, theta = (); ...)

Trajectories, as `(; y, dy_dtheta, dy_dy0, ok, message, status, statistics)`, indexed
`y[state, time, member]`, or with counts `y[state, record]`. A sensitivity has its input's own indices
after the state's. A member that fails is NaN from then on.
"""
function solve(e::Ensemble, y0, theta = (); sensitivities::Wanted = false, statistics::Bool = false)
    check_wanted(sensitivities, e.solving.names, :y0)
    layout, y0, arrays = prepare(e, e.solving, y0, theta)
    outputs, records... = layout.y
    jacobian(array, rank, is_wanted) =
        Input(array, is_wanted ? Array{Float64}(undef, outputs, size(array)[1:rank]..., records...) : nothing, rank, rank + 1)
    filled = Input[jacobian(array, formal.rank, wants(sensitivities, formal.name)) for (formal, array) in zip(e.solving.formals, arrays)]
    y, start = Array{Float64}(undef, layout.y), jacobian(y0, 1, wants_y0(sensitivities, layout))
    verdicts = call_ode(:ofg_ode_solve, layout, filled, statistics; y0 = start, y)
    (; y, dy_dtheta = arranged(e.solving, theta, filled, sensitivities, shown_jacobian), dy_dy0 = start.derivative, verdicts...)
end

shown_jacobian(array, formal::Formal) = array === nothing || !is_permuted(formal) ? array :
    permutedims(array, [1; 1 .+ invperm(stored_order(formal, ndims(array) - 1))])

"""
    pullback(ensemble, y_adjoint, y0, theta = (); gradient = true, statistics = false)

The gradient of `sum(y_adjoint .* y)`, as `(; d_theta, d_y0, ok, message, status, statistics)`. It needs
no earlier solve, and stores no trajectory.
"""
function pullback(e::Ensemble, y_adjoint, y0, theta = (); gradient::Wanted = true, statistics::Bool = false)
    check_wanted(gradient, e.solving.names, :y0)
    (layout, y0, arrays), y_adjoint = prepare(e, e.solving, y0, theta), doubles(y_adjoint, :y_adjoint)
    ndims(y_adjoint) <= length(layout.y) && ntuple(axis -> size(y_adjoint, axis), length(layout.y)) == layout.y ||
        wrong_shape(:y_adjoint, size(y_adjoint), "that of y, $(layout.y)")
    filled, start = inputs(e.solving, arrays, gradient), input(y0, :y0, wants_y0(gradient, layout))
    verdicts = call_ode(:ofg_ode_pullback, layout, filled, statistics; y0 = start, y_adjoint)
    (; d_theta = arranged(e.solving, theta, filled, gradient), d_y0 = start.derivative, verdicts...)
end

"""
    log_likelihood(ensemble, y0, theta = (); gradient = true, statistics = false)

The sum of the observation model over the records, and its gradient, as
`(; value, values, d_theta, d_y0, ok, message, status, statistics)`. `values` has each member's, and
`value` is `-Inf` if one fails.
"""
function log_likelihood(e::Ensemble, y0, theta = (); gradient::Wanted = true, statistics::Bool = false)
    e.observations === nothing && wrong_argument("a log likelihood needs an observation_model, and observations")
    check_wanted(gradient, e.fitting.names, :y0)
    layout, y0, arrays = prepare(e, e.fitting, y0, theta)
    filled, start = inputs(e.fitting, arrays, gradient), input(y0, :y0, wants_y0(gradient, layout))
    values = zeros(layout.members)
    verdicts = call_ode(:ofg_ode_log_likelihood, layout, filled, statistics; y0 = start, value = values)
    (; value = isempty(verdicts.message) ? sum(values) : -Inf, values,
        d_theta = arranged(e.fitting, theta, filled, gradient), d_y0 = start.derivative, verdicts...)
end

"The ODE at these times. It remembers its last few."
at_times(ode::ODE, t0, ts)::Ensemble =
    remembered(() -> Ensemble(ode, t0, ts), ode.ensembles, (doubles(t0, :t0), doubles(ts, :ts)))

solve(ode::ODE, y0, t0, ts, theta = (); options...) = solve(at_times(ode, t0, ts), y0, theta; options...)

"""
    pullback(ode, y_adjoint, y0, t0, ts, theta = (); gradient = true)

As for an ensemble, but it gives only `(; d_theta, d_y0)`, and throws `Rejected` if a member fails.
"""
function pullback(ode::ODE, y_adjoint, y0, t0, ts, theta = (); gradient::Wanted = true)
    r = pullback(at_times(ode, t0, ts), y_adjoint, y0, theta; gradient)
    all(r.ok) || throw(Rejected(r.status[findfirst(!, r.ok)], r.message))
    (; r.d_theta, r.d_y0)
end
