# Each derivative against differences of the function's value: through ChainRules if that is installed.

const HAS_CHAIN_RULES = Base.find_package("ChainRulesCore") !== nothing
HAS_CHAIN_RULES && @eval using ChainRulesCore

function derivatives(f, object, inputs, adjoint)
    value, pull = Offgrad.value_and_pullback(f, object, inputs...)
    value, map(each -> each isa Function ? each() : each, pull(adjoint))
end

function chain_rules_derivatives(f, object, inputs, adjoint)
    value, pull = rrule(f, object, inputs...)
    value, map(unthunk, pull(adjoint)[3:end])
end

@testset "differentiable functions" begin
    x, y = [0.1 1.0; -0.4 0.2; 0.9 -0.7], [0.3, -0.1, 0.8]
    gp, glm, term = GP(x[:, 1]), GLM(x, y, "normal_id"), Term("real f(vector v, real s) { return normal_lpdf(v | 0, s); }")
    system = ODE("""real g(real z, vector y) { return -square(z - sum(y)); }
        vector f(real t, vector y, real k) { return -k * square(y); }"""; observation_model = :g, rtol = 1e-11)
    e = Ensemble(system, 0, [1, 2, 3]; observations = y)
    cases = [(term_log_density, Term("real f(vector v) { return log_sum_exp(v); }"), y),
        (term_evaluate, Term("matrix f(vector v) { return exp(v) * v'; }"), y),
        (gp_marginal, gp, y, [1.2, 0.8], 0.1), (gp_latent, gp, y, [1.2, 0.8], 0.1), (gp_cholesky, gp, [1.2, 0.8], 0.1),
        (ode_solve, e, [1.0, 2.0], 0.5), (ode_log_likelihood, e, [1.0, 2.0], 0.5),
        (ode_log_likelihood, e, collect(1:130) / 1e4, 0.5),
        (glm_log_likelihood, glm, 0.2, [0.5, -0.3], 1.5), (glm_multiply, glm, [0.5, -0.3]), (glm_multiply_transposed, glm, y)]
    ways = HAS_CHAIN_RULES ? (derivatives, chain_rules_derivatives) : (derivatives,)

    @testset "$f by $way" for (f, object, inputs...) in cases, way in ways
        expected = f(object, inputs...)
        adjoint = expected isa Real ? 0.7 : reshape(cos.(eachindex(expected)), size(expected))
        value, found = way(f, object, inputs, adjoint)
        @test value ≈ expected
        for (i, input) in enumerate(inputs)
            @test found[i] ≈ differences(v -> dot(adjoint, f(object, Base.setindex(inputs, v, i)...)), input) rtol = 1e-5
        end
    end

    counts, inputs = Likelihood(gp, "neg_binomial_2_log"), ([0, 3, 1], [1.2, 0.8], 0.1, 0.4, 2.0)
    for way in ways, i in 2:5
        @test way(gp_laplace, counts, inputs, 1)[2][i] ≈
              differences(v -> gp_laplace(counts, Base.setindex(inputs, v, i)...), inputs[i]) rtol = 1e-5
    end

    @test term_log_density(term, (y, -1)) == -Inf
    @test derivatives(term_log_density, term, ((y, -1),), 1) == (-Inf, (nothing,))
    @test all(isnan, gp_cholesky(gp, [NaN, 1]))
    @test_throws Offgrad.Error gp_marginal(gp, y[1:2], [1, 1])

    @test HAS_CHAIN_RULES skip = !HAS_CHAIN_RULES
    if HAS_CHAIN_RULES
        (named,) = chain_rules_derivatives(term_log_density, term, ((s = 1.0, v = y),), 2)[2]
        @test named.v ≈ -2y
        @test chain_rules_derivatives(term_log_density, term, ((y, 1.0),), 2)[2][1][2] == named.s
        @test chain_rules_derivatives(term_log_density, term, ((y, -1.0),), 1) == (-Inf, (ZeroTangent(),))
        @test length(chain_rules_derivatives(gp_marginal, gp, (y, [1.2, 0.8]), 1)[2]) == 2
        @test chain_rules_derivatives(glm_multiply, glm, ([1.0, 2.0],), ZeroTangent())[2] == (ZeroTangent(),)
    end
end
