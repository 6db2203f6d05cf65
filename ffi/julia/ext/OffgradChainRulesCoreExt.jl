"ChainRules rules for the functions of src/differentiable.jl."
module OffgradChainRulesCoreExt

using ChainRulesCore
using Offgrad

tangent(input, ::Nothing) = ZeroTangent()
tangent(input, ::Missing) = @not_implemented("offgrad has no derivative for this input")
tangent(input, later::Function) = @thunk(tangent(input, later()))
tangent(input, derivative::Tuple) = Tangent{typeof(input)}(map(tangent, input, derivative)...)
tangent(input, derivative::NamedTuple) = Tangent{typeof(input)}(; map(tangent, input, derivative)...)
tangent(input, derivative) = ProjectTo(input)(derivative)

function rule(f, object, inputs...)
    value, pull = Offgrad.value_and_pullback(f, object, inputs...)
    function offgrad_pullback(cotangent)
        adjoint = unthunk(cotangent)
        derivatives = adjoint isa AbstractZero ? map(_ -> nothing, inputs) : pull(adjoint)
        (NoTangent(), NoTangent(), map(tangent, inputs, derivatives)...)
    end
    value, offgrad_pullback
end

# Each function, with the number of its inputs, and the default of the last if it has one.
for (f, count, default...) in ((term_log_density, 1), (term_evaluate, 1), (gp_marginal, 3, 0), (gp_latent, 3, 0),
    (gp_cholesky, 2, 0), (gp_laplace, 5, ()), (ode_solve, 2, ()), (ode_log_likelihood, 2, ()),
    (glm_log_likelihood, 3, nothing), (glm_multiply, 1), (glm_multiply_transposed, 1))
    @eval ChainRulesCore.rrule(f::typeof($f), object, inputs::Vararg{Any,$count}) = rule(f, object, inputs...)
    isempty(default) && continue
    @eval function ChainRulesCore.rrule(f::typeof($f), object, inputs::Vararg{Any,$(count - 1)})
        value, pull = rule(f, object, inputs..., $(default[1]))
        value, Base.front ∘ pull
    end
end

end
