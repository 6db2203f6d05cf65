@testset "terms" begin
    source = """
    array[] matrix scaled(array[] matrix m, array[,] real w, real a) { return {a * m[1] * w[1, 2], m[2] * w[2, 3]}; }
    real guarded(real x) { if (x > 1) reject("x is past one"); return x; }
    void groups_lp(vector y, array[] int g, vector mu, real sigma) { y ~ normal(mu[g], sigma); }
    """
    y, g, mu = [0.3, -0.2, 1.1, 0.4], [1, 2, 2, 1], [0.1, 0.5]
    groups, residuals = Term(source; data = (; y, g)), y - mu[g]
    r = log_density(groups, (; sigma = 2, mu))
    @test r.value ≈ -sum(abs2, residuals) / 8 - 2log(8π)
    @test r.d_theta.mu ≈ [sum(residuals[g.==k]) / 4 for k in 1:2]
    @test r.d_theta.sigma ≈ sum(abs2, residuals) / 8 - 2
    @test log_density(groups, (mu, 2)).d_theta == (r.d_theta.mu, r.d_theta.sigma)
    @test log_density(groups, (mu, 2); gradient = :sigma).d_theta[1] === nothing
    @test log_density(Term(source; data = Dict("y" => y, "g" => g, "mu" => mu, "sigma" => 2))).value ≈ r.value

    @testset "arrays have Stan's indices" begin
        m, w, adjoint = reshape(1.0:24, 2, 3, 4), [1 2 3; 4 5 6], reshape(sin.(1:24), 2, 3, 4)
        @test evaluate(Term(source; name = :scaled, data = (; m, w)), 0.5) ≈ m .* [1, 6]
        d = pullback(Term(source; name = :scaled), adjoint, (m, w, 0.5)).d_theta
        sums = sum(adjoint .* m; dims = (2, 3))
        @test d[1] ≈ adjoint .* [1, 6]
        @test d[2] ≈ [0 sums[1]/2 0; 0 0 sums[2]]
        @test d[3] ≈ 2sums[1]
    end

    @test_throws Offgrad.Rejected evaluate(Term(source; name = "guarded"), 2)
    @test_throws "pass data = (; g = ...)" Term(source; data = (; y))
    @test_throws "data has z" Term(source; data = (; y, g, z = 1))
    @test_throws "g must hold whole numbers" Term(source; data = (; y, g = g / 2))
    @test_throws "y has the size (4, 2), but needs one axis" Term(source; data = (y = [y y], g))
    @test_throws "y must be a number or a rectangular array" Term(source; data = (y = [y; missing], g))
    @test_throws "the parameters are (mu, sigma)" log_density(groups, mu)
    @test_throws "sigma is missing" log_density(groups, (; mu))
    @test_throws "no derivative for y" log_density(groups, (mu, 2); gradient = :y)
    @test_throws "whose functions are: scaled, guarded, groups_lp" Term(source; name = "absent")
end
