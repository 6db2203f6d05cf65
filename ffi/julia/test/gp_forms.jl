@testset "the other forms of a GP" begin
    x, y, theta, noise = [0.0 0.4 1.1 1.5 2.6], [0.3, -0.1, 0.8, 1.2, -0.5], [1.3, 0.9], 0.2
    gp = GP(x; kernel = "exp_quad")
    dense(t, variance = noise) = covariance(x, x, t) + variance * I
    root(arguments...) = cholesky(dense(arguments...)).L
    log_normal(y, C) = -(y' * (C \ y) + logdet(2π * C)) / 2
    C, weights = dense(theta), tril(reshape(cos.(1:25), 5, 5))

    @test cholesky_factor(gp, theta, noise) ≈ root(theta)
    @test cholesky_pullback(gp, weights, theta, noise).d_theta ≈ differences(t -> dot(weights, root(t)), theta) rtol = 1e-7
    @test latent(gp, [y 2y], theta, noise).f ≈ root(theta) * [y 2y]
    r = latent_pullback(gp, 1:5, y, theta, noise)
    @test r.d_z ≈ root(theta)' * (1:5)
    @test r.d_noise_variance ≈ differences(v -> dot(1:5, root(theta, v) * y), noise) rtol = 1e-7
    r = leave_one_out(gp, y, theta, noise)
    @test r.variance ≈ 1 ./ diag(inv(C))
    @test r.mean ≈ y - (C \ y) ./ diag(inv(C))
    @test r.log_densities[1] ≈ log_normal(y, C) - log_normal(y[2:5], C[2:5, 2:5])

    new, normals = [0.2 2.0], [1.0 0.5 0; -1.0 2.0 1]
    cross = covariance(new, x, theta)
    joint = covariance(new, new, theta) - cross * (C \ cross') + 0.1I
    r = predict(gp, new, y, theta, noise; new_noise_variance = 0.1, covariance = true, normals)
    @test r.covariance ≈ joint
    @test r.draws ≈ cross * (C \ y) .+ cholesky(Symmetric(joint)).L * normals

    r = predict_many(gp, new, y, [2theta theta], [0.5, noise]; new_noise_variance = 0.1, normals = normals[:, 1:2])
    @test r.mean ≈ [covariance(new, x, 2theta) * (dense(2theta, 0.5) \ y) cross * (C \ y)]
    @test r.draws[:, 2] ≈ cross * (C \ y) + cholesky(Symmetric(joint)).L * normals[:, 2]
    @test predict_many(gp, new, [y 2y], theta, fill(noise, 5, 1)).mean ≈ cross * (C \ [y 2y])

    @test marginal(MatrixGP(5), y, C).d_theta ≈ ((C \ y) * (C \ y)' - inv(C)) / 2
    @test marginal(GP(x; kernel = "exp_quad + exp_quad"), y, (theta, [0.5, 2]), noise).value ≈
          log_normal(y, C + covariance(x, x, [0.5, 2]))
    summed = GP(x; kernel = "exp_quad + exp_quad")
    @test predict(summed, new, y, (theta, [0.5, 2]), noise; terms = [1]).mean ≈ cross * ((C + covariance(x, x, [0.5, 2])) \ y)
    series = GP(x; kernel = "exponential", method = "state_space")
    @test Offgrad.method(series, theta) == "state_space"
    @test marginal(series, y, theta, noise).value ≈ log_normal(y, theta[1]^2 * exp.(-abs.(x .- x') / theta[2]) + noise * I)
    near = GP(x; kernel = "exp_quad", method = "vecchia", neighbours = 10, order = "given")
    @test Offgrad.method(near, theta) == "vecchia"
    @test marginal(near, y, theta, noise).value ≈ log_normal(y, C)
    own = "real k(real a, real b, real scale, data real l) { return scale^2 * exp(-square(a - b) / (2 * l^2)); }"
    @test marginal(GP(x; kernel = own, data = (l = 0.9,)), y, 1.3, noise).value ≈ log_normal(y, C)

    grouped = GP(x; kernel = "exp_quad", counts = [2, 3], noise_per = "group")
    r = marginal(grouped, y, [theta 2theta], [0.2, 0.3])
    @test r.values ≈ [log_normal(y[1:2], C[1:2, 1:2]), log_normal(y[3:5], dense(2theta, 0.3)[3:5, 3:5])]
    r = marginal(grouped, y, [theta NaN * theta], [0.2, 0.3])
    @test (r.value, r.ok) == (-Inf, [true, false])
    @test_throws "groups disagree" marginal(grouped, y, [theta theta theta])
    @test_throws "give it counts" marginal(gp, y, [theta theta])
end
