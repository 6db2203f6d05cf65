# Stan source, and the signatures in it, which tell a member axis from an argument's own axes.

"An argument or the result of a Stan function."
struct Formal
    name::Symbol
    type::Int
    rank::Int
    is_data::Bool
end
Formal(read::CFormal) = Formal(Symbol(unsafe_string(read.name)), read.type, read.rank, read.is_data != 0)

"A function's name, and those of its arguments that the library does not supply."
struct Signature
    name::String
    result::Formal
    supplied::Vector{Formal}
    formals::Vector{Formal}
end

"Stan source with its includes as the files are now, so that later plans are of the same model."
function expanded(source::AbstractString, include_paths)::String
    text, made = c_text(source, "the source"), Ref{Ptr{UInt8}}(C_NULL)
    occursin("#include", text) || return text
    own = joinpath(dirname(realpath(Libdl.dlpath(library()))), "..", "include", "offgrad", "stan")
    folders = [c_text(abspath(each), "include_paths") for each in [include_paths; own]]
    GC.@preserve text folders begin
        list = [pointer.(folders); Ptr{UInt8}(C_NULL)]
        GC.@preserve list check(ccall(symbol(:ofg_source_expand), Int32, (Ref{CSource}, Ptr{Ptr{UInt8}}),
            CSource(text = pointer(text), include_paths = pointer(list)), made))
    end
    whole = unsafe_string(made[])
    ccall(symbol(:ofg_source_free), Cvoid, (Ptr{UInt8},), made[])
    whole
end

const Name = Union{AbstractString,Symbol,Nothing}

"The function `name`, or the last, whose first `supplied` arguments come from the library."
function signature(source::String, name::Name, role::String, supplied::Int)::Signature
    made, wanted = Ref{Ptr{CSignature}}(C_NULL), name === nothing ? C_NULL : c_text(name, "the $role's name")
    GC.@preserve source check(ccall(symbol(:ofg_source_signature), Int32,
        (Ref{CSource}, Ptr{UInt8}, Cstring, Int64, Ptr{Ptr{CSignature}}),
        CSource(text = pointer(source)), wanted, role, supplied, made))
    head = unsafe_load(made[])
    result, formals = Formal(head.result), Formal[Formal(unsafe_load(head.formals, i)) for i in 1:head.formal_count]
    ccall(symbol(:ofg_signature_free), Cvoid, (Ptr{CSignature},), made[])
    Signature(String(result.name), result, formals[1:supplied], formals[supplied+1:end])
end

"""
Stan's indices in the order in which they vary in the library's memory: those of a vector or a
matrix, and then an array's from the last. Any further axes follow.
"""
function stored_order(formal::Formal, axes::Int)::Vector{Int}
    outer = formal.rank - own_axes(formal)
    [outer+1:formal.rank; outer:-1:1; formal.rank+1:axes]
end

own_axes(formal::Formal)::Int = formal.type == TYPE_MATRIX ? 2 : formal.type >= TYPE_VECTOR
is_permuted(formal::Formal)::Bool = formal.rank > max(1, own_axes(formal))

"To and from the library's order."
stored(array::Array, formal::Formal) =
    is_permuted(formal) ? permutedims(array, stored_order(formal, ndims(array))) : array
shown(array::Array, formal::Formal) =
    is_permuted(formal) ? permutedims(array, invperm(stored_order(formal, ndims(array)))) : array
shown(::Nothing, ::Formal) = nothing
