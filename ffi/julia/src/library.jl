# Loading the C library, and its errors.

"The call or the machine is wrong. `code` is the C library's status."
struct Error <: Exception
    code::Int32
    message::String
end

"These parameter values are bad, and a sampler should move on."
struct Rejected <: Exception
    code::Int32
    message::String
end

Base.showerror(io::IO, e::Union{Error,Rejected}) = print(io, typeof(e), ": ", e.message)

wrong_argument(message::String) = throw(Error(100, message))
wrong_shape(message::String) = throw(Error(101, message))
wrong_shape(name, given::Tuple, wanted::String) = wrong_shape("$name has the size $given, but needs $wanted")

const LIBRARY = Ref{Ptr{Cvoid}}(C_NULL)

function library()::Ptr{Cvoid}
    LIBRARY[] == C_NULL || return LIBRARY[]
    prefix = get(ENV, "OFFGRAD_PREFIX", "")
    path = isempty(prefix) ? "liboffgrad.so.0" : joinpath(prefix, "lib", "liboffgrad.so.0")
    try
        LIBRARY[] = Libdl.dlopen(path)
    catch failure
        advice = "Set OFFGRAD_PREFIX to the PREFIX of offgrad's `make install`."
        throw(Error(107, "$(sprint(showerror, failure))\n$advice"))
    end
end

symbol(name::Symbol)::Ptr{Cvoid} = Libdl.dlsym(library(), name)

last_error()::String = unsafe_string(ccall(symbol(:ofg_last_error), Cstring, ()))

function check(status::Int32)::Nothing
    status == 0 && return
    throw(status < FIRST_FATAL ? Rejected(status, last_error()) : Error(status, last_error()))
end

"The status of `call()`. If memory has run out, it tries again once dropped objects are collected."
function with_memory(call::F)::Int32 where {F}
    status = call()
    status == ERROR_MEMORY || return status
    GC.gc()
    call()
end

"The first failed member's message, or \"\". It throws unless the failure is only that of members."
function verdict(code::Int32, status::Vector{Int32})::String
    code == 0 && return ""
    (code >= FIRST_FATAL || all(iszero, status)) && check(code)
    last_error()
end

"Text for C, which would end it at a NUL."
c_text(text::Union{AbstractString,Symbol}, name::String)::String =
    '\0' in String(text) ? wrong_argument("$name contains a NUL character") : String(text)

"The library's code for one of several names, which count from `first`."
function choice(given, name::String, names::Tuple, first::Int)::Int
    at = findfirst(==(string(given)), names)
    at === nothing && wrong_argument("$name is $(repr(given)), but must be one of $(join(repr.(names), ", "))")
    at - 1 + first
end
