const METHODS = Dict(nothing => 0, "auto" => 0, "rk45" => 1, "stiff" => 2)

"False for a matrix that the plan will refuse."
is_singular(mass::AbstractMatrix)::Bool = all(isfinite, mass) && LinearAlgebra.rank(mass) < size(mass, 1)
is_singular(mass::AbstractVector)::Bool = any(iszero, mass)
is_singular(::Nothing)::Bool = false

"""
    ODE(source; method = "auto", rtol = 1e-6, atol = nothing, max_step = Inf, max_steps = 100_000,
        mass = nothing, backend = nothing)

An ensemble whose right-hand side is the last function of the Stan `source`:
`vector f(real t, vector y, vector theta)`. `method` is "rk45", "stiff" or "auto", which takes the
second for members that prove stiff. Without `atol`, the absolute tolerance follows each state's own
scale. `mass` is a matrix or its diagonal.
"""
mutable struct ODE
    const context::Handle
    const source::String
    const settings::NamedTuple
    const mass::Union{Handle,Nothing}
    const mass_size::Tuple
    # A system with more is a large one, whose derivative in y0 is not asked for.
    const most_states::Int
    const lock::ReentrantLock
    # The latest plan, and the sizes and times that it serves.
    plan::Union{Handle,Nothing}
    problem::Tuple
end

function ODE(source::AbstractString; method::Union{AbstractString,Nothing} = "auto",
    rtol::Real = 1e-6, atol::Union{Real,Nothing} = nothing, max_step::Real = Inf, max_steps::Integer = 100_000,
    mass::Union{AbstractVecOrMat,Nothing} = nothing, backend::Union{AbstractString,Nothing} = nothing)
    haskey(METHODS, method) || wrong_argument("method is \"$method\", not \"auto\", \"rk45\" or \"stiff\"")
    # The C library would read a zero as its default.
    for (name, value) in pairs((; rtol, atol, max_step, max_steps))
        value === nothing || value > 0 || wrong_argument("$name is $value, but must be positive")
    end
    context = new_context(backend)
    settings = (; method = METHODS[method], rtol, atol = something(atol, 0), max_step, max_steps)
    most_states = method == "stiff" || (method != "rk45" && is_singular(mass)) ? 64 : 128
    held, mass_size = mass === nothing ? (nothing, ()) : (put(context, doubles(mass), length(mass)), size(mass))
    ODE(context, expanded(source), settings, held, mass_size, most_states, ReentrantLock(), nothing, ())
end

function plan_for(ode::ODE, states::Int, parameters::Int, members::Int, t0::Array{Float64},
    ts::Array{Float64})::Handle
    @lock ode.lock begin
        if !isequal(ode.problem, (states, parameters, members, t0, ts))
            start, times = put(ode.context, t0, 1), put(ode.context, ts, size(ts, 1))
            arguments = [vector_parameter(parameters)]
            spec = CODESpec(; ode.settings..., states, members, mass = address(ode.mass),
                source = CSource(text = pointer(ode.source)), t0 = address(start), ts = address(times),
                rhs = CFunction(arguments = pointer(arguments), argument_count = 1))
            ode.plan = GC.@preserve ode start times arguments new_plan(:ofg_ode_create, ode.context, spec)
            ode.problem = (states, parameters, members, copy(t0), copy(ts))
        end
        ode.plan
    end
end

const Start = Union{Real,AbstractVector}

"The plan for a call's arguments, its inputs as doubles, and the shape of its trajectories."
function prepare(ode::ODE, y0::AbstractVecOrMat, t0::Start, ts::AbstractVecOrMat,
    theta::AbstractVecOrMat)::Tuple
    counts = (y0 = size(y0, 2), t0 = length(t0), ts = size(ts, 2), theta = size(theta, 2))
    members = 0 in counts ? 0 : maximum(counts)
    all(in((1, members)), counts) || wrong_shape("the numbers of members disagree: $counts")
    all(==(size(y0, 1)), ode.mass_size) ||
        wrong_shape("mass has the size $(ode.mass_size), but there are $(size(y0, 1)) states")
    plan = plan_for(ode, size(y0, 1), size(theta, 1), members, doubles(t0), doubles(ts))
    plan, doubles(y0), doubles(theta), (size(y0, 1), size(ts, 1), members)
end

"""
    solve(ode, y0, t0, ts, theta; sensitivities = false)

Trajectories, as `(; y, dy_dtheta, dy_dy0, ok)`, indexed `y[state, time, member]` and
`dy_dtheta[state, parameter, time, member]`. A member that fails clears its `ok`, and is NaN from
then on. Each input has a last axis for members, unless they share it. For a large system, `dy_dy0`
is `nothing`.
"""
function solve(ode::ODE, y0::AbstractVecOrMat, t0::Start, ts::AbstractVecOrMat,
    theta::AbstractVecOrMat; sensitivities::Bool = false)::NamedTuple
    plan, y0, theta, (states, times, members) = prepare(ode, y0, t0, ts, theta)
    jacobian(input) = sensitivities ? fill(NaN, states, size(input, 1), times, members) : nothing
    y, dy_dtheta = fill(NaN, states, times, members), jacobian(theta)
    dy_dy0 = states <= ode.most_states ? jacobian(y0) : nothing
    status = zeros(Int32, members)
    parameters = [CInput(items(theta), items(dy_dtheta, states * size(theta, 1)))]
    code = GC.@preserve y0 theta y dy_dtheta dy_dy0 status parameters evaluate(:ofg_ode_solve, plan,
        CODECall(y0 = CInput(items(y0), items(dy_dy0, states^2)), y = items(y), status = items(status),
            parameters = pointer(parameters), parameter_count = 1))
    # A reject that no member owns is the whole call's.
    (code >= FIRST_FATAL || all(iszero, status)) && check(code)
    (; y, dy_dtheta, dy_dy0, ok = iszero.(status))
end

"""
    pullback(ode, y_adjoint, y0, t0, ts, theta)

The gradient of `sum(y_adjoint .* y)`, as `(; d_theta, d_y0)` in the shapes of the inputs. It stores
no trajectory. For a large system, `d_y0` is `nothing`. Throws `Rejected` if a member fails.
"""
function pullback(ode::ODE, y_adjoint::AbstractArray, y0::AbstractVecOrMat, t0::Start,
    ts::AbstractVecOrMat, theta::AbstractVecOrMat)::NamedTuple
    plan, y0, theta, shape = prepare(ode, y0, t0, ts, theta)
    if ndims(y_adjoint) > 3 || ntuple(axis -> size(y_adjoint, axis), 3) != shape
        wrong_shape("y_adjoint has the size $(size(y_adjoint)), but y has $shape")
    end
    adjoint, d_theta = doubles(y_adjoint), similar(theta)
    d_y0 = size(y0, 1) <= ode.most_states ? similar(y0) : nothing
    parameters = [CInput(items(theta), items(d_theta))]
    GC.@preserve y0 theta adjoint d_y0 d_theta parameters check(evaluate(:ofg_ode_pullback, plan,
        CODECall(y0 = CInput(items(y0), items(d_y0)), y_adjoint = items(adjoint),
            parameters = pointer(parameters), parameter_count = 1)))
    (; d_theta, d_y0)
end
