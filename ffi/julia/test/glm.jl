@testset "regressions" begin
    x, y, beta = [0.1 1.0; -0.4 0.2; 0.9 -0.7], [0, 3, 1], [0.5, -0.3]
    eta = 0.2 .+ x * beta
    r = log_likelihood(GLM(x, y, "poisson_log"), 0.2, beta; pointwise = true)
    @test r.pointwise ≈ y .* eta - exp.(eta) - log.(factorial.(y))
    @test r.value ≈ sum(r.pointwise)
    @test r.d_alpha ≈ sum(y - exp.(eta))
    @test r.d_beta ≈ x' * (y - exp.(eta))
    @test log_likelihood(GLM(x, y, :normal_id), 0.2, beta, 2).d_auxiliary ≈ sum(abs2, y - eta) / 8 - 3 / 2
    @test log_likelihood(GLM(x, y, :binomial_logit; trials = 4), fill(0.2, 3), beta).d_alpha ≈ y - 4 ./ (1 .+ exp.(-eta))
    @test multiply(GLM(x), [beta 2beta]) ≈ x * [beta 2beta]
    @test multiply_transposed(GLM(x), y) ≈ x' * y
    @test_throws "family is \"gamma\"" GLM(x, y, "gamma")
    @test_throws "an outcome for each row" GLM(x, y[1:2], "poisson_log")
    @test_throws "an element for each column" log_likelihood(GLM(x, y, "poisson_log"), 0, [1.0])
end
