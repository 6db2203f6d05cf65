@testset "the Laplace approximation" begin
    x, theta = [0.0 0.4 1.1 1.5], [1.3, 0.9]
    gp, K = GP(x; kernel = "exp_quad"), covariance(x, x, theta)

    @testset "is exact for a normal likelihood" begin
        y, index, sd, new = [0.3, -0.1, 0.8, 1.2, -0.5], [1, 2, 3, 4, 1], [0.5, 0.6, 0.7, 0.8, 0.9], [0.2 2.0]
        source = "real f(real y, real eta, real sd, real scale) { return normal_lpdf(y | eta, scale * sd); }"
        own, C = Likelihood(gp, source; index, data = (; sd)), K[index, index] + Diagonal(4sd .^ 2)
        r, weights = laplace(own, y, theta; mean = 0.2, auxiliary = (scale = 2,)), C \ (y .- 0.2)
        @test r.value ≈ -(dot(y .- 0.2, weights) + logdet(2π * C)) / 2
        @test r.d_mean ≈ sum(weights)
        @test r.d_auxiliary.scale ≈ 2dot(weights .^ 2 - diag(inv(C)), sd .^ 2)
        @test laplace_predict(own, new, y, theta; mean = 0.2, auxiliary = 2).mean ≈ covariance(new, x, theta)[:, index] * weights
        @test_throws "needs (5,)" laplace(own, y[1:4], theta; auxiliary = 2)
    end

    successes = [0, 3, 1, 4]
    r = laplace(Likelihood(gp, :binomial_logit; trials = 4), successes, theta)
    chance = 1 ./ (1 .+ exp.(-r.mode))
    @test r.mode ≈ K * (successes - 4chance) rtol = 1e-7
    @test r.variance ≈ diag(inv(inv(K) + Diagonal(4chance .* (1 .- chance)))) rtol = 1e-7
    @test_throws "family is \"gamma\"" Likelihood(gp, "gamma")
end
