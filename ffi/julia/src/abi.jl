# The structs of include/offgrad, field for field. Each default is the C library's zero.

const FLOAT64 = Int32(0)
const INT32 = Int32(2)
const FIRST_FATAL = Int32(100)
const ERROR_MEMORY = Int32(108)
const SHARED, PER_MEMBER, PER_RECORD, PER_DOSE = 0:3
const TYPE_INT, TYPE_REAL, TYPE_VECTOR, TYPE_ROW_VECTOR, TYPE_MATRIX = 0:4

@kwdef struct CArray
    data::Ptr{Cvoid} = C_NULL
    type::Int32 = FLOAT64
    location::Int32 = 0
    size::Int64 = 0
    count::Int64 = 0
    stride::Int64 = 0
    item_stride::Int64 = 0
end

@kwdef struct CInput
    value::CArray = CArray()
    derivative::CArray = CArray()
end

@kwdef struct CSource
    text::Ptr{UInt8} = C_NULL
    file_name::Ptr{UInt8} = C_NULL
    include_paths::Ptr{Cvoid} = C_NULL
end

struct CFormal
    name::Ptr{UInt8}
    type::Int64
    rank::Int64
    is_data::Int64
end

struct CSignature
    result::CFormal
    formals::Ptr{CFormal}
    formal_count::Int64
end

@kwdef struct CArgument
    data::Ptr{Cvoid} = C_NULL
    scope::Int64 = 0
    dims::NTuple{4,Int64} = (0, 0, 0, 0)
end

@kwdef struct CFunction
    name::Ptr{UInt8} = C_NULL
    arguments::Ptr{CArgument} = C_NULL
    argument_count::Int64 = 0
end

@kwdef struct CGPSpec
    struct_size::Int64 = sizeof(CGPSpec)
    source::CSource = CSource()
    kernel::CFunction = CFunction()
    x::Ptr{Cvoid} = C_NULL
    counts::Ptr{Cvoid} = C_NULL
    groups_before::Int64 = 0
    points_before::Int64 = 0
    method::Int64 = 0
    neighbours::Int64 = 0
    order::Int64 = 0
end

@kwdef struct CGPCall
    struct_size::Int64 = sizeof(CGPCall)
    parameters::Ptr{CInput} = C_NULL
    parameter_count::Int64 = 0
    noise_variance::CInput = CInput()
    y::CInput = CInput()
    value::CArray = CArray()
    status::CArray = CArray()
    z::CInput = CInput()
    f::CArray = CArray()
    f_adjoint::CArray = CArray()
    factor::CArray = CArray()
    factor_adjoint::CArray = CArray()
    x_new::CArray = CArray()
    new_noise_variance::CArray = CArray()
    mean::CArray = CArray()
    variance::CArray = CArray()
    covariance::CArray = CArray()
    normals::CArray = CArray()
    draws::CArray = CArray()
    log_densities::CArray = CArray()
    request::Ptr{Cvoid} = C_NULL
    stream::Ptr{Cvoid} = C_NULL
    noise_per::Int64 = 0
    terms::UInt64 = 0
    sets::Int64 = 0
end

@kwdef struct CLaplaceSpec
    struct_size::Int64 = sizeof(CLaplaceSpec)
    gp::Ptr{Cvoid} = C_NULL
    family::Int64 = 0
    trials::Ptr{Cvoid} = C_NULL
    source::CSource = CSource()
    likelihood::CFunction = CFunction()
    index::Ptr{Cvoid} = C_NULL
    tolerance::Float64 = 0
    max_steps::Int64 = 0
end

@kwdef struct CLaplaceCall
    struct_size::Int64 = sizeof(CLaplaceCall)
    parameters::Ptr{CInput} = C_NULL
    parameter_count::Int64 = 0
    noise_variance::CInput = CInput()
    y::CArray = CArray()
    mean::CInput = CInput()
    callback::Ptr{Cvoid} = C_NULL
    user::Ptr{Cvoid} = C_NULL
    start::CArray = CArray()
    mode::CArray = CArray()
    variance::CArray = CArray()
    precision::CArray = CArray()
    value::CArray = CArray()
    first_adjoint::CArray = CArray()
    x_new::CArray = CArray()
    new_noise_variance::CArray = CArray()
    new_mean::CArray = CArray()
    new_variance::CArray = CArray()
    new_covariance::CArray = CArray()
    normals::CArray = CArray()
    draws::CArray = CArray()
    status::CArray = CArray()
    steps::CArray = CArray()
    request::Ptr{Cvoid} = C_NULL
    terms::UInt64 = 0
end

@kwdef struct CDoses
    counts::Ptr{Cvoid} = C_NULL
    time::Ptr{Cvoid} = C_NULL
    amt::Ptr{Cvoid} = C_NULL
    cmt::Ptr{Cvoid} = C_NULL
    rate::Ptr{Cvoid} = C_NULL
    evid::Ptr{Cvoid} = C_NULL
    ii::Ptr{Cvoid} = C_NULL
    addl::Ptr{Cvoid} = C_NULL
    ss::Ptr{Cvoid} = C_NULL
    before_records::Ptr{Cvoid} = C_NULL
    model::CFunction = CFunction()
end

@kwdef struct CODESpec
    struct_size::Int64 = sizeof(CODESpec)
    source::CSource = CSource()
    rhs::CFunction = CFunction()
    observation_model::CFunction = CFunction()
    observations::CArgument = CArgument()
    states::Int64 = 0
    members::Int64 = 0
    t0::Ptr{Cvoid} = C_NULL
    ts::Ptr{Cvoid} = C_NULL
    counts::Ptr{Cvoid} = C_NULL
    rtol::Float64 = 0
    atol::Float64 = 0
    max_steps::Int64 = 0
    method::Int64 = 0
    precision::Int64 = 0
    mass::Ptr{Cvoid} = C_NULL
    doses::CDoses = CDoses()
    initial_state::CFunction = CFunction()
    outputs::Ptr{Cvoid} = C_NULL
    state_atol::Ptr{Cvoid} = C_NULL
    max_step::Float64 = 0
    guard::CFunction = CFunction()
    event::CFunction = CFunction()
    accumulators::Ptr{Cvoid} = C_NULL
    dose_dur::Ptr{Cvoid} = C_NULL
end

@kwdef struct CODECall
    struct_size::Int64 = sizeof(CODECall)
    y0::CInput = CInput()
    parameters::Ptr{CInput} = C_NULL
    parameter_count::Int64 = 0
    y::CArray = CArray()
    y_adjoint::CArray = CArray()
    value::CArray = CArray()
    status::CArray = CArray()
    accepted_steps::CArray = CArray()
    rejected_steps::CArray = CArray()
    evaluations::CArray = CArray()
    failure_time::CArray = CArray()
    request::Ptr{Cvoid} = C_NULL
    stream::Ptr{Cvoid} = C_NULL
end

@kwdef struct CGLMSpec
    struct_size::Int64 = sizeof(CGLMSpec)
    family::Int64 = 0
    x::Ptr{Cvoid} = C_NULL
    y::Ptr{Cvoid} = C_NULL
    trials::Ptr{Cvoid} = C_NULL
end

@kwdef struct CGLMCall
    struct_size::Int64 = sizeof(CGLMCall)
    alpha::CInput = CInput()
    beta::CInput = CInput()
    auxiliary::CInput = CInput()
    value::CArray = CArray()
    pointwise::CArray = CArray()
    right::CArray = CArray()
    product::CArray = CArray()
    status::CArray = CArray()
    request::Ptr{Cvoid} = C_NULL
    stream::Ptr{Cvoid} = C_NULL
end

@kwdef struct CTermSpec
    struct_size::Int64 = sizeof(CTermSpec)
    source::CSource = CSource()
    var"function"::CFunction = CFunction()
    drops_constants::Int64 = 0
    only_if_faster::Int64 = 0
    is_for_values::Int64 = 0
    division::Int64 = 0
end

@kwdef struct CTermCall
    struct_size::Int64 = sizeof(CTermCall)
    parameters::Ptr{CInput} = C_NULL
    parameter_count::Int64 = 0
    value::CArray = CArray()
    adjoint::CArray = CArray()
    status::CArray = CArray()
    request::Ptr{Cvoid} = C_NULL
    stream::Ptr{Cvoid} = C_NULL
end
