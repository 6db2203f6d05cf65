# Contexts, cached data and plans, which the garbage collector releases.

mutable struct Handle
    pointer::Ptr{Cvoid}
end

# A second Handle would not keep the pointer alive. What it points to never changes, so copies share it.
Base.deepcopy_internal(handle::Handle, ::IdDict) = handle

function address(handle::Handle)::Ptr{Cvoid}
    handle.pointer == C_NULL &&  # as `serialize` writes every pointer
        wrong_argument("an object of offgrad's does not survive serialization; construct it in the process that uses it")
    handle.pointer
end
address(::Nothing)::Ptr{Cvoid} = C_NULL
Base.unsafe_convert(::Type{Ptr{Cvoid}}, handle::Handle) = address(handle)

"Owns what `create` writes to its argument, and gives it to the C function `destroy` at the end."
function owned(create::Function, destroy::Symbol)::Handle
    created = Ref{Ptr{Cvoid}}(C_NULL)
    check(with_memory(() -> create(created)))
    release = symbol(destroy)
    finalizer(h -> ccall(release, Cvoid, (Ptr{Cvoid},), h.pointer), Handle(created[]))
end

"""
    Context(; backend = "cpu", threads = 2, ...)

Settings and a data cache. The keys are those of `ofg_context_set`, and the `OFFGRAD_` variables give
their defaults.
"""
mutable struct Context
    const handle::Handle
    @atomic collected_bytes::Int  # what was in use after the last collection
end

Base.deepcopy_internal(context::Context, ::IdDict) = context

function Context(; settings...)
    handle = owned(:ofg_context_destroy) do created
        ccall(symbol(:ofg_context_create), Int32, (Ptr{Ptr{Cvoid}},), created)
    end
    for (key, value) in settings
        text = c_text(string(value isa Bool ? Int(value) : value), String(key))
        check(ccall(symbol(:ofg_context_set), Int32, (Ptr{Cvoid}, Cstring, Cstring), handle, key, text))
    end
    Context(handle, 0)
end

"One of the counters that offgrad/context.h lists, such as \"evaluations\"."
function counter(context::Context, name::AbstractString)::Int
    value = Ref{Int64}(0)
    check(ccall(symbol(:ofg_context_counter), Int32, (Ptr{Cvoid}, Cstring, Ref{Int64}), context.handle,
        c_text(name, "name"), value))
    value[]
end

"Which devices work, and why the rest do not. This starts CUDA."
function describe(context::Context = Context())::String
    report = zeros(UInt8, 8192)
    status = ccall(symbol(:ofg_context_describe), Int32, (Ptr{Cvoid}, Ptr{UInt8}, Int64), context.handle,
        report, length(report))
    report[1] == 0 && check(status)
    GC.@preserve report unsafe_string(pointer(report))
end

const DEFAULT_CONTEXTS = Dict{Any,Context}()
const DEFAULT_CONTEXTS_LOCK = ReentrantLock()

"Objects that are given no context share one, for as long as the settings are the same."
function chosen_context(; backend::Union{AbstractString,Nothing} = nothing,
    context::Union{Context,Nothing} = nothing)::Context
    if context !== nothing
        return backend === nothing ? context : wrong_argument("give backend to the Context, not beside it")
    end
    key = (backend, filter(startswith("OFFGRAD_") ∘ first, Dict(ENV)))
    @lock DEFAULT_CONTEXTS_LOCK get!(() -> backend === nothing ? Context() : Context(; backend), DEFAULT_CONTEXTS, key)
end

const COLLECTION_BYTES = 256 << 20

"The collector does not see the library's memory, so it is run whenever that has doubled."
function collect_if_due(context::Context)::Nothing
    held() = counter(context, "host_bytes") + counter(context, "device_bytes")
    bytes, collected = held(), @atomic context.collected_bytes
    if bytes > collected + max(collected, COLLECTION_BYTES)
        GC.gc()
        @atomic context.collected_bytes = held()
    elseif bytes < collected
        @atomic context.collected_bytes = bytes
    end
    nothing
end

"Copies `array` to the cache, as items over its first `rank` axes."
function put(context::Context, array::Array, rank::Int = ndims(array))::Handle
    collect_if_due(context)
    owned(:ofg_data_release) do created
        GC.@preserve array ccall(symbol(:ofg_data_put), Int32, (Ptr{Cvoid}, UInt64, Ref{CArray}, Ptr{Ptr{Cvoid}}),
            context.handle, 0, items(array, rank), created)
    end
end
put(::Context, ::Nothing, rank::Int = 0) = nothing

"`create` is the name of a C function, and `spec` a struct, or the size of `ofg_gp_create_matrix`."
function new_plan(create::Symbol, context::Context, spec::T)::Handle where {T}
    collect_if_due(context)
    owned(:ofg_plan_destroy) do created
        if T === Int
            ccall(symbol(create), Int32, (Ptr{Cvoid}, Int64, Ptr{Ptr{Cvoid}}), context.handle, spec, created)
        else
            ccall(symbol(create), Int32, (Ptr{Cvoid}, Ref{T}, Ptr{Ptr{Cvoid}}), context.handle, spec, created)
        end
    end
end

"The last few things made, by key."
struct Recent{T}
    entries::Vector{Pair{Any,T}}
    lock::ReentrantLock
end
Recent{T}() where {T} = Recent{T}(Pair{Any,T}[], ReentrantLock())

const RECENT_CAPACITY = 8

"It calls `make` outside the lock, under which no finalizer would run."
function remembered(make::F, recent::Recent{T}, key)::T where {F,T}
    @lock recent.lock for (known, value) in recent.entries
        isequal(known, key) && return value
    end
    value = make()
    @lock recent.lock begin
        length(recent.entries) == RECENT_CAPACITY && pop!(recent.entries)
        pushfirst!(recent.entries, deepcopy(key) => value)
    end
    value
end
