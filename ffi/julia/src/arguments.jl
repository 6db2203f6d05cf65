# Binds Stan functions' own arguments to data, and a call's `theta` to the rest.

"An argument that is data. `members` is the length of its axis for those, or 1."
struct Bound
    data::Handle
    scope::Int
    dims::Vector{Int}
    members::Int
end

typed(value, formal::Formal) = (formal.type == TYPE_INT ? integers : doubles)(value, formal.name)

"`member` is what one more axis may run over, or `nothing`."
function check_axes(array::Array, formal::Formal, member::Union{String,Nothing})::Nothing
    ndims(array) == formal.rank && return
    wanted = formal.rank == 0 ? "to be a number" : formal.rank == 1 ? "one axis" : "$(formal.rank) axes"
    member === nothing && wrong_shape(formal.name, size(array), wanted)
    ndims(array) == formal.rank + 1 && return
    wrong_shape(formal.name, size(array), "$wanted, or one more axis with a value for each $member")
end

bound(context::Context, array::Array, formal::Formal, scope::Int, members::Int)::Bound =
    Bound(put(context, stored(array, formal), formal.rank), scope, collect(Int, size(array)[1:formal.rank]), members)

"Data that is shared or, with one more axis, per member."
function bound_by_axes(context::Context, value, formal::Formal, member::Union{String,Nothing})::Bound
    array = typed(value, formal)
    check_axes(array, formal, member)
    members = size(array, formal.rank + 1)
    bound(context, array, formal, members == 1 ? SHARED : PER_MEMBER, members)
end

const DataByName = Union{NamedTuple,AbstractDict}

"Calls `bind(value, formal)` for each of `data`. One name is one value in every function."
function bind_all(bind::Function, formals::Vector{Formal}, data::DataByName)::Dict{Symbol,Bound}
    given, named = Dict{Symbol,Any}(Symbol(name) => value for (name, value) in pairs(data)), Dict{Symbol,Formal}()
    for formal in formals
        name, first = formal.name, get!(named, formal.name, formal)
        (first.type, first.rank) == (formal.type, formal.rank) ||
            wrong_argument("two functions have an argument $name, of two types; rename one")
        formal.is_data && !haskey(given, name) && wrong_argument("$name must be data; pass data = (; $name = ...)")
    end
    for name in setdiff(keys(given), keys(named))
        wrong_argument("data has $name, but the arguments are ($(join(unique(each.name for each in formals), ", ")))")
    end
    Dict{Symbol,Bound}(name => bind(value, named[name]) for (name, value) in given)
end

"The number of members, from the lengths of the inputs' axes for them. An axis of 1 is shared."
function agree(lengths::Vector{Pair{Symbol,Int}}, member::String)::Int
    several = filter(each -> each.second != 1, lengths)
    allequal(last.(several)) ||
        wrong_shape("the numbers of $(member)s disagree: " * join(("$name has $n" for (name, n) in several), ", "))
    isempty(several) ? 1 : several[1].second
end

"The arguments that a call passes. Those of one name share a value, and sum their derivatives."
struct Parameters
    formals::Vector{Formal}
    names::Vector{Symbol}
    places::Vector{Int}     # of each formal among the names
    known::Vector{Symbol}   # the names, and those that other calls take
    member::Union{String,Nothing}
end

function Parameters(formals::Vector{Formal}, data::Dict{Symbol,Bound}, member, spare::Vector{Symbol} = Symbol[])
    formals = filter(formal -> !haskey(data, formal.name), formals)
    names = unique(Symbol[formal.name for formal in formals])
    places = Int[findfirst(==(formal.name), names) for formal in formals]
    Parameters(formals, names, places, union(names, spare), member)
end

refuse_theta(p::Parameters, problem::String) = wrong_shape(
    "theta $problem, but the parameters are ($(join(p.names, ", "))); pass a named tuple, or a tuple with a value for each")

"What `theta` gives for each name."
function listed(p::Parameters, theta::NamedTuple)::Vector{Any}
    foreach(name -> name in p.known || refuse_theta(p, "has $name"), keys(theta))
    Any[get(theta, name, nothing) for name in p.names]
end
listed(p::Parameters, theta::Tuple)::Vector{Any} =
    length(theta) == length(p.names) ? Any[theta...] : refuse_theta(p, "has $(length(theta)) entries")
listed(p::Parameters, theta)::Vector{Any} = length(p.names) == 1 ? Any[theta] : refuse_theta(p, "is one value")

"An array for each argument, in the library's order."
function read_theta(p::Parameters, theta)::Vector{Array{Float64}}
    given, arrays = listed(p, theta), Array{Float64}[]
    for (formal, place) in zip(p.formals, p.places)
        array = doubles(given[place], formal.name)
        check_axes(array, formal, p.member)
        push!(arrays, stored(array, formal))
    end
    arrays
end

"What a plan depends on. The arguments' ranks are fixed, so one flat list tells all sizes apart."
function sizes_of(p::Parameters, arrays::Vector{Array{Float64}})::Vector{Int}
    sizes = Int[]
    for (formal, array) in zip(p.formals, arrays), axis in 1:formal.rank+1
        push!(sizes, size(array, axis))
    end
    sizes
end

"The lengths of the axes for members."
member_axes(p::Parameters, arrays, data::Dict{Symbol,Bound})::Vector{Pair{Symbol,Int}} = [
    [name => each.members for (name, each) in data]
    [formal.name => size(array, formal.rank + 1) for (formal, array) in zip(p.formals, arrays)]
]

c_argument(data, scope::Int, dims)::CArgument = CArgument(address(data), scope, ntuple(i -> get(dims, i, 0), 4))
c_argument(each::Bound)::CArgument = c_argument(each.data, each.scope, each.dims)

"The function with its data and its parameters' sizes. What it points to is added to `kept`."
function c_function(signature::Signature, data::Dict{Symbol,Bound}, p::Parameters, arrays, kept::Vector{Any})::CFunction
    function argument(formal)
        haskey(data, formal.name) && return c_argument(data[formal.name])
        array = arrays[findfirst(each -> each.name == formal.name, p.formals)]
        c_argument(nothing, SHARED, size(shown(array, formal))[1:formal.rank])
    end
    arguments = CArgument[argument(formal) for formal in signature.formals]
    push!(kept, signature, data, arguments)
    CFunction(pointer(signature.name), pointer(arguments), length(arguments))
end
c_function(::Nothing, _...)::CFunction = CFunction()

"Which derivatives to compute: all, none, or those of the inputs named."
const Wanted = Union{Bool,Symbol,Tuple{Vararg{Symbol}},AbstractVector{Symbol}}

wants(wanted::Bool, name::Symbol)::Bool = wanted
wants(wanted::Symbol, name::Symbol)::Bool = wanted == name
wants(wanted, name::Symbol)::Bool = name in wanted

function check_wanted(wanted::Wanted, names::Vector{Symbol}, others::Symbol...)::Nothing
    wanted isa Bool && return
    for name in (wanted isa Symbol ? (wanted,) : wanted)
        name in names || name in others ||
            wrong_argument("there is no derivative for $name; the inputs are $(join([names; others...], ", "))")
    end
end

"The input, with room for its gradient if that is wanted."
input(array::Array, name::Symbol, wanted::Wanted, rank::Int = 1) =
    Input(array, wants(wanted, name) ? similar(array) : nothing, rank)

inputs(p::Parameters, arrays, wanted::Wanted)::Vector{Input} =
    Input[input(array, formal.name, wanted, formal.rank) for (formal, array) in zip(p.formals, arrays)]

"The derivatives, arranged as `theta` was. `show` puts one in the user's order."
function arranged(p::Parameters, theta, filled::Vector{Input}, wanted::Wanted, show::F = shown) where {F}
    wanted === false && return nothing
    totals = Vector{Any}(nothing, length(p.names))
    for (formal, place, each) in zip(p.formals, p.places, filled)
        derivative = unwrapped(show(each.derivative, formal))
        totals[place] = totals[place] === nothing ? derivative : totals[place] + derivative
    end
    like(theta, p, totals)
end

like(theta::NamedTuple{names}, p::Parameters, totals) where {names} =
    NamedTuple{names}(map(name -> (at = findfirst(==(name), p.names); at === nothing ? nothing : totals[at]), names))
like(theta::NTuple{N,Any}, ::Parameters, totals) where {N} = ntuple(i -> totals[i], Val(N))
like(theta, ::Parameters, totals) = totals[1]
