# Turns what users pass into dense arrays, and hands those to the C library.

"Dense doubles; a number has no axes. An array that is so already is not copied."
doubles(array::Array{Float64}, name) = array
doubles(number::Union{AbstractFloat,Integer,Rational,AbstractIrrational}, name) = fill(Float64(number))
doubles(::Nothing, name) = wrong_argument("$name is missing")

function doubles(array::AbstractArray{<:Any,N}, name)::Array{Float64,N} where {N}
    eltype(array) <: Union{AbstractFloat,Integer} && return Array{Float64,N}(array)
    all(each -> each isa Real, array) || not_reals(array, name)
    reshape(Float64[only(doubles(each, name)) for each in array], size(array))
end
doubles(other, name) = not_reals(other, name)

function not_reals(given, name)
    given isa Real && wrong_argument(
        "$name holds a $(nameof(typeof(given))), but offgrad gives its derivatives only through ChainRules; " *
        "choose a reverse-mode back end that reads those")
    wrong_argument("$name must be a number or a rectangular array of numbers, but is a $(typeof(given))")
end

"32-bit integers. Whole reals pass, since data frames often hold counts so."
function integers(value, name)::Array{Int32}
    array = doubles(value, name)
    bad = findfirst(each -> !(isinteger(each) && abs(each) < 2^31), array)
    bad === nothing || wrong_argument("$name must hold whole numbers below 2^31, but has $(array[bad])")
    convert(Array{Int32}, array)
end

integer_list(::Nothing, name) = nothing
integer_list(value, name) = ndims(value) == 1 ? integers(value, name) : wrong_shape(name, size(value), "one axis")

"A vector of `rows` elements, or a matrix of such columns."
function columns(value, name, rows::Int)
    array = doubles(value, name)
    ndims(array) in (1, 2) && size(array, 1) == rows && size(array, 2) > 0 && return array
    wrong_shape(name, size(array), "($rows,), or ($rows, m) for m > 0 columns")
end

"A number, or a vector that is as long as one of `counts`."
function one_or_each(value, name, counts::Int...)
    array = doubles(value, name)
    ndims(array) <= 1 && length(array) in (1, counts...) && return array
    wrong_shape(name, size(array), "to be a number or a vector of $(join(counts, " or "))")
end

"An array with no axes as its number."
unwrapped(array::Array{Float64,0})::Float64 = array[]
unwrapped(other) = other

"A view of `array` as items over its first `rank` axes. The caller keeps the array alive."
function items(array::Array{T}, rank::Int)::CArray where {T<:Union{Float64,Int32}}
    elements, count = 1, 1
    for (axis, length) in enumerate(size(array))
        axis <= rank ? (elements *= length) : (count *= length)
    end
    CArray(pointer(array), T === Int32 ? INT32 : FLOAT64, 0, elements, count, 1, elements)
end
items(::Nothing, rank::Int)::CArray = CArray()

"An input of a call, and where its derivative goes, or `nothing`."
struct Input{V,D}
    value::V
    derivative::D
    rank::Int
    derivative_rank::Int
end
Input(value, derivative = nothing, rank::Int = 1) = Input(value, derivative, rank, rank)

# A field of a call. A plain array has an item for each column.
c_field(array::Union{Array,Nothing})::CArray = items(array, 1)
c_field(input::Input)::CInput = CInput(items(input.value, input.rank), items(input.derivative, input.derivative_rank))
c_field(number::Integer) = number

"Calls the C function `name`, with a struct that has these fields, and returns its status."
function call(name::Symbol, plan::Handle, ::Type{T}, parameters::Union{Vector{Input},Nothing}; fields...)::Int32 where {T}
    given, list = values(fields), parameters === nothing ? nothing : CInput[c_field(each) for each in parameters]
    GC.@preserve given parameters list begin
        listed = list === nothing ? (;) : (parameters = pointer(list), parameter_count = length(list))
        filled = T(; listed..., map(c_field, given)...)
        with_memory(() -> ccall(symbol(name), Int32, (Ptr{Cvoid}, Ref{T}), plan, filled))
    end
end
