# Systems of differential equations, and what binds them to times and data.

"Data for the observation model, with a value for each record."
struct PerRecord
    values::Any
end

"Data for the dose model, with a value for each dosing record."
struct PerDose
    values::Any
end

"""
    Doses(time, amt; cmt, rate, dur, evid, ii, addl, ss, before_records, counts)

Dosing records, or a whole event table, as NONMEM's columns. One number stands for a column. `counts`
says how many rows each member has; without it, all members share them.
"""
struct Doses
    columns::Dict{Symbol,Array}
end

function Doses(time, amt; counts = nothing, cmt = nothing, rate = nothing, dur = nothing, evid = nothing,
    ii = nothing, addl = nothing, ss = nothing, before_records = nothing)
    rows, columns = length(time), Dict{Symbol,Array}()
    for (name, value) in pairs((; time, amt, cmt, rate, dur, evid, ii, addl, ss, before_records))
        value === nothing && continue
        column = zeros(rows) .= one_or_each(value, name, rows)
        columns[name] = name in (:cmt, :evid, :addl, :ss, :before_records) ? integers(column, name) : column
    end
    counts === nothing || (columns[:counts] = integer_list(counts, "the doses' counts"))
    Doses(columns)
end

"""
    ODE(source; method = "auto", rtol = 1e-6, atol = nothing, mass = nothing, rhs = nothing,
        observation_model = nothing, dose_model = nothing, initial_state = nothing, guard = nothing,
        event = nothing, outputs = nothing, accumulators = nothing, max_step = Inf, max_steps = 100_000,
        precision = "float64", include_paths = [], backend = nothing, context = nothing)

The system mass * y' = f(t, y, ...), where f is the last function of the Stan `source`, or `rhs`.
`method` is "rk45", "stiff" or "auto", which takes the second for members that prove stiff. `atol` is
one number or one for each state; by default it follows each state's own scale. `mass` is a matrix or
its diagonal. `observation_model`, `dose_model`, `initial_state`, `guard` and `event` name further
functions of the source. `outputs` lists the states that a record shows, and `accumulators` those that
restart from 0 after each record.
"""
struct ODE
    context::Context
    source::String
    settings::Dict{Symbol,Real}
    data::Dict{Symbol,Union{Handle,Nothing}}
    functions::NamedTuple{(:rhs, :dose_model, :initial_state, :guard, :event),NTuple{5,Union{Signature,Nothing}}}
    observation_model::Union{Signature,Nothing}
    mass_size::Dims
    outputs::Union{Int,Nothing}
    ensembles::Recent{Any}  # by their times
end

function ODE(source::AbstractString; method = "auto", rtol::Real = 1e-6, atol = nothing, mass = nothing,
    rhs::Name = nothing, observation_model::Name = nothing, dose_model::Name = nothing,
    initial_state::Name = nothing, guard::Name = nothing, event::Name = nothing, outputs = nothing,
    accumulators = nothing, max_step::Real = Inf, max_steps::Integer = 100_000, precision = "float64",
    include_paths = String[], place...)
    context, source = chosen_context(; place...), expanded(source, include_paths)
    settings = Dict{Symbol,Real}(pairs((; rtol, max_step, max_steps)))
    atol isa Real && (settings[:atol] = atol)
    for (name, value) in settings  # the C library would read a zero as its default
        value > 0 || wrong_argument("$name is $value, but must be positive")
    end
    settings[:method] = choice(something(method, "auto"), "method", ("auto", "rk45", "stiff"), 0)
    settings[:precision] = choice(precision, "precision", ("float64", "float32"), 0)

    (guard === nothing) == (event === nothing) || wrong_argument("events need both guard and event")
    named(name, role, supplied) = name === nothing ? nothing : signature(source, name, role, supplied)
    functions = (rhs = signature(source, rhs, "right-hand side", 2), dose_model = named(dose_model, "dose model", 2),
        initial_state = named(initial_state, "initial state", 1), guard = named(guard, "guard", 2),
        event = named(event, "event function", 3))
    Symbol(functions.rhs.name) in Symbol.(filter(!isnothing, (observation_model, dose_model, initial_state, guard, event))) &&
        wrong_argument("$(functions.rhs.name) cannot be the right-hand side too; name that with rhs")

    outputs, accumulators = integer_list(outputs, :outputs), integer_list(accumulators, :accumulators)
    arrays = (; outputs, accumulators = accumulators == [] ? nothing : accumulators,
        mass = mass === nothing ? nothing : doubles(mass, :mass),
        state_atol = atol isa Union{Real,Nothing} ? nothing : doubles(atol, :atol))
    ODE(context, source, settings, Dict(name => put(context, array) for (name, array) in pairs(arrays)), functions,
        named(observation_model, "observation model", 2), mass === nothing ? () : size(mass),
        outputs === nothing ? nothing : length(outputs), Recent{Any}())
end

"A plan, and what follows from the sizes of a call's inputs."
struct Layout
    plan::Handle
    members::Int
    y::Dims
    is_large::Bool
end

"""
    Ensemble(ode, t0, ts; counts = nothing, observations = nothing, doses = nothing, data = (;))

An ODE with its times and data, which are copied once for any number of calls. `ts` is `ts[time]` or
`ts[time, member]` or, with `counts`, each member's times in turn. `data` gives values to the functions'
arguments by name, and the rest are each call's `theta`.
"""
struct Ensemble
    ode::ODE
    times::Dict{Symbol,Union{Handle,Nothing}}
    doses::Dict{Symbol,Handle}
    observations::Union{Bound,Nothing}
    data::Dict{Symbol,Bound}
    record_axis::Int  # the length of the first axis of ts
    lengths::Vector{Pair{Symbol,Int}}  # of the axes for members
    solving::Parameters
    fitting::Parameters
    layouts::Recent{Layout}
end

"Data with an axis for records, or with two for times and members."
function bound_by_record(context::Context, value, formal::Formal, records::Int, is_ragged::Bool)::Bound
    array, rank = typed(value, formal), formal.rank
    rank < ndims(array) <= rank + 2 - is_ragged && size(array, rank + 1) == records ||
        wrong_shape(formal.name, size(array), "($("*, "^rank)$records $(is_ragged ? "records" : "times, members"))")
    bound(context, array, formal, PER_RECORD, size(array, rank + 2))
end

function bound_by_dose(context::Context, value, formal::Formal, doses::Union{Doses,Nothing})::Bound
    array, rows = typed(value, formal), doses === nothing ? 0 : length(doses.columns[:time])
    size(array)[formal.rank+1:end] == (rows,) || wrong_shape(formal.name, size(array), "($("*, "^formal.rank)$rows doses)")
    bound(context, array, formal, PER_DOSE, 1)
end

function Ensemble(ode::ODE, t0, ts; counts = nothing, observations = nothing, doses::Union{Doses,Nothing} = nothing,
    data::DataByName = (;))
    context, t0, ts, counts = ode.context, doubles(t0, :t0), doubles(ts, :ts), integer_list(counts, :counts)
    is_ragged, records = counts !== nothing, size(ts, 1)
    ndims(t0) <= 1 || wrong_shape(:t0, size(t0), "to be a number, or a vector with one for each member")
    1 <= ndims(ts) <= 2 - is_ragged || wrong_shape(:ts, size(ts), "(times,), (times, members), or with counts one axis")
    doses === nothing && ode.functions.dose_model !== nothing && wrong_argument("the ODE has a dose model, so it needs doses")
    columns = doses === nothing ? Dict{Symbol,Array}() : doses.columns
    lengths = [:t0 => length(t0), :ts => size(ts, 2)]
    is_ragged && push!(lengths, :counts => length(counts))
    haskey(columns, :counts) && push!(lengths, :doses => length(columns[:counts]))

    solving = formals = Formal[formal for each in ode.functions if each !== nothing for formal in each.formals]
    if observations !== nothing
        ode.observation_model === nothing && wrong_argument("there are observations, so give the ODE an observation_model")
        first = ode.observation_model.supplied[1]
        observations = bound_by_record(context, observations, Formal(:observations, first.type, first.rank, true), records, is_ragged)
        push!(lengths, :observations => observations.members)
        formals = [solving; ode.observation_model.formals]
    end
    data = bind_all(formals, data) do value, formal
        value isa PerRecord && return bound_by_record(context, value.values, formal, records, is_ragged)
        value isa PerDose && return bound_by_dose(context, value.values, formal, doses)
        bound_by_axes(context, value, formal, "member")
    end
    agree([lengths; [name => each.members for (name, each) in data]], "member")
    fitting = Parameters(formals, data, "member")
    Ensemble(ode, Dict(:t0 => put(context, t0), :ts => put(context, ts, 1), :counts => put(context, counts)),
        Dict(name => put(context, column) for (name, column) in columns), observations, data, records, lengths,
        Parameters(solving, data, "member", fitting.names), fitting, Recent{Layout}())
end
