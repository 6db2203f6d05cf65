# Expected values come from closed forms, and from dense formulas on Julia's own linear algebra.

using LinearAlgebra, Offgrad, Serialization, Test

const DECAY = "vector f(real t, vector y, vector theta) { return [theta[2] - theta[1] * y[1], -y[2]]'; }"

squared_distances(a, b) = [sum(abs2, p - q) for p in eachcol(a), q in eachcol(b)]
covariance(a, b, theta) = theta[1]^2 * exp.(-squared_distances(a, b) / 2theta[2]^2)

"The gradient of `f` at an array or a number, by central differences."
differences(f, x::AbstractArray) = [differences(v -> f(setindex!(float.(x), v, i)), x[i]) for i in CartesianIndices(x)]
differences(f, x::Real) = (f(x + 1e-5) - f(x - 1e-5)) / 2e-5

@testset "Offgrad" begin
    x = [0.0 0.4 1.1 1.5 2.6; 1.0 0.2 0.7 1.9 0.3]
    y, theta, noise = [0.3, -0.1, 0.8, 1.2, -0.5], [1.3, 0.9], 0.2
    K = covariance(x, x, theta)
    C = K + noise * I
    adjoint = ((C \ y) * (C \ y)' - inv(C)) / 2
    own = "real k(vector a, vector b, vector p) { return p[1]^2 * exp(-squared_distance(a, b) / (2 * p[2]^2)); }"

    @testset "marginal likelihood" for kernel in ("exp_quad", own)
        r = marginal(GP(x; kernel), y, theta, noise)
        @test r.value ≈ -(y' * (C \ y) + logdet(2π * C)) / 2
        @test r.d_theta ≈ [2dot(adjoint, K) / theta[1], dot(adjoint, K .* squared_distances(x, x)) / theta[2]^3]
        @test r.d_noise_variance ≈ tr(adjoint)
        @test r.d_y ≈ -(C \ y)
    end

    @testset "columns, views, other types and a noise for each point" begin
        gp = GP(permutedims(x)'; kernel = "exp_quad")
        r = marginal(gp, [y y], view([1.3, 7, 0.9], 1:2:3), fill(1 // 5, 5))
        @test r.value ≈ -(y' * (C \ y) + logdet(2π * C))
        @test r.d_noise_variance ≈ 2diag(adjoint)
        @test marginal(gp, y, theta, noise; gradient = false).value ≈ r.value / 2
        @test marginal(GP(1:1), [2], [1, 1], 3).value ≈ -(1 + log(8π)) / 2
    end

    @testset "the default kernel is Matérn 5/2" begin
        r = sqrt.(5squared_distances(x, x)) / theta[2]
        matern = theta[1]^2 * (1 .+ r + r .^ 2 / 3) .* exp.(-r) + noise * I
        @test marginal(GP(x), y, theta, noise).d_y ≈ -(matern \ y)
    end

    @testset "results keep their order, for programs that unpack them by position" begin
        gp, ode = GP(x; kernel = "exp_quad"), ODE(DECAY)
        @test keys(marginal(gp, y, theta, noise))[1:4] == (:value, :d_theta, :d_noise_variance, :d_y)
        @test keys(predict(gp, x, y, theta, noise))[1:2] == (:mean, :variance)
        @test keys(solve(ode, [1, 2], 0, [1], theta))[1:4] == (:y, :dy_dtheta, :dy_dy0, :ok)
        @test keys(pullback(ode, ones(2, 1), [1, 2], 0, [1], theta))[1:2] == (:d_theta, :d_y0)
    end

    @testset "prediction" begin
        x_new = [0.2 1.3 2.0; 0.5 0.5 1.0]
        cross = covariance(x_new, x, theta)
        r = predict(GP(x; kernel = "exp_quad"), x_new, y, theta, noise)
        @test r.mean ≈ cross * (C \ y)
        @test r.variance ≈ theta[1]^2 .- diag(cross * (C \ cross'))
    end

    rates, ts, y0 = [0.5 1.0 2.0; 0.1 0.2 0.3], [0.5, 1.0, 2.0, 4.0], [1.0, 2.0]
    k, u = rates[1:1, :], rates[2:2, :]
    fade = exp.(-ts .* k)
    d_k = (u ./ k .^ 2) .* (fade .- 1) .- (1 .- u ./ k) .* ts .* fade

    @testset "trajectories by $method" for method in ("rk45", "stiff")
        ode = ODE(DECAY; method, rtol = 1e-10, atol = 1e-10)
        s = solve(ode, y0, 0, ts, rates; sensitivities = true)
        @test all(s.ok)
        @test s.y[1, :, :] ≈ u ./ k .+ (1 .- u ./ k) .* fade
        @test s.dy_dtheta[1, 1, :, :] ≈ d_k
        @test s.dy_dtheta[1, 2, :, :] ≈ (1 .- fade) ./ k
        @test s.dy_dy0[1, 1, :, :] ≈ fade
    end

    @testset "pullback, and times that change in place" begin
        ode, times = ODE(DECAY; rtol = 1e-10, atol = 1e-10), copy(ts)
        r = pullback(ode, ones(2, 4, 3), y0, 0, times, rates)
        @test r.d_theta[1:1, :] ≈ sum(d_k; dims = 1)
        @test r.d_y0 ≈ [sum(fade), 3sum(exp, -ts)]
        times .+= 1
        GC.gc()
        @test solve(ode, y0, 0, times, rates).y[2, :, 1] ≈ 2exp.(-times)
    end

    @testset "a mass matrix" begin
        ode = ODE(DECAY; mass = [0, 2], rtol = 1e-10, atol = 1e-10)
        @test solve(ode, y0, 0, ts, [2, 3]).y[:, :, 1] ≈ [fill(1.5, 4) 2exp.(-ts / 2)]'
        @test_throws "mass has the size" solve(ODE(DECAY; mass = [1, 2, 3, 4]), y0, 0, ts, [2, 3])
        @test_throws "mass has the size" solve(ODE(DECAY; mass = [1 2; 3 4]), ones(4), 0, ts, [2, 3])
    end

    @testset "a large system, by $method" for (method, n) in (("rk45", 129), ("stiff", 129))
        ode = ODE("vector f(real t, vector y, vector theta) { return -theta[1] * y; }"; method)
        s = solve(ode, ones(n), 0, [1], [0.5]; sensitivities = true)
        @test s.dy_dtheta[:] ≈ fill(-exp(-0.5), n) rtol = 1e-5
        r = pullback(ode, ones(n), ones(n), 0, [1], [0.5])
        @test r.d_theta ≈ [-n * exp(-0.5)] rtol = 1e-5
        @test s.dy_dy0 === r.d_y0 === nothing
        named = pullback(ode, 1:n, ones(n), 0, [1], [0.5]; gradient = (:y0, :theta))
        @test named.d_y0 ≈ (1:n) * exp(-0.5) rtol = 1e-5
        @test named.d_theta ≈ [-sum(1:n) * exp(-0.5)] rtol = 1e-5
        @test pullback(ode, ones(2), ones(2), 0, [1], [0.5]).d_y0[1] ≈ exp(-0.5) rtol = 1e-5
    end

    @testset "a failed member" begin
        ode, bad = ODE(DECAY), [0.5 NaN; 0.0 0.0]
        s = solve(ode, y0, 0, ts, bad)
        @test s.ok == [true, false]
        @test s.y[1, :, 1] ≈ exp.(-ts / 2) rtol = 1e-5
        @test all(isnan, s.y[:, :, 2])
        @test_throws Offgrad.Rejected pullback(ode, ones(2, 4, 2), y0, 0, ts, bad)
    end

    @testset "no times, no members and no parameters" begin
        ode = ODE(DECAY)
        for (times, theta) in ((Float64[], rates), (zeros(0, 3), rates), (ts, zeros(2, 0)))
            shape = (size(times, 1), size(theta, 2))
            s = solve(ode, y0, 0, times, theta; sensitivities = true)
            @test size(s.y) == (2, shape...)
            @test size(s.dy_dtheta) == (2, 2, shape...)
            @test s.ok == trues(shape[2])
            @test pullback(ode, s.y, y0, 0, times, theta) == (d_theta = zero(theta), d_y0 = zero(y0))
        end
        @test size(solve(ode, zeros(2, 0), Float64[], zeros(4, 0), [1, 2]).y) == (2, 4, 0)
        @test_throws "members disagree" solve(ode, zeros(2, 0), 0, ts, rates)
        fixed = ODE("vector f(real t, vector y, vector theta) { return -y; }")
        @test solve(fixed, [1], 0, ts, Float64[]; sensitivities = true).y[:] ≈ exp.(-ts) rtol = 1e-5
        @test pullback(fixed, ones(1, 4), [1], 0, ts, Float64[]).d_y0 ≈ [sum(exp, -ts)] rtol = 1e-5
    end

    models = (() -> GP(x)) => (gp -> marginal(gp, y, theta, noise)),
        (() -> ODE(DECAY; mass = [1, 2])) => (ode -> solve(ode, y0, 0, ts, rates))

    @testset "copies, before and after a first use" for (make, use) in models, is_used in (false, true)
        original() = (model = make(); is_used && use(model); model)
        copied = deepcopy(original())
        GC.gc()
        @test use(copied) == use(make())
        model = original()
        @test deepcopy(model).context === model.context
        stream = IOBuffer()
        serialize(stream, model)
        @test_throws "does not survive serialization" use(deserialize(seekstart(stream)))
    end

    @testset "an include is read once, by the constructor" begin
        path = tempname()
        write(path, "real scale() { return 2; }")
        ode = ODE("#include \"$path\"\nvector f(real t, vector y, vector p) { return [scale()]'; }")
        gp = GP([0.0]; kernel = "#include \"$path\"\nreal k(vector a, vector b, vector p) { return scale(); }")
        @test solve(ode, [0.0], 0, [1.0], [0.0]).y[1] ≈ 2
        write(path, "real scale() { return 3; }")
        @test solve(ode, [0.0], 0, [2.0], [0.0]).y[1] ≈ 4
        @test marginal(gp, [0.0], [0.0]).value ≈ -log(4pi) / 2
        rm(path)
        @test_throws "cannot find the included file" ODE("#include \"$path\"")
    end

    @testset "no noise by default" begin
        @test marginal(GP([0.0]), [0.0], [2.0, 1.0]).value ≈ -log(8pi) / 2
        @test predict(GP([0.0]), [0.0], [3.0], [2.0, 1.0]).mean ≈ [3.0]
    end

    @testset "errors" begin
        @test_throws Offgrad.Rejected marginal(GP(x), y, [NaN, 1], noise)
        @test_throws Offgrad.Error marginal(GP(x), y[1:4], theta, noise)
        @test_throws Offgrad.Error marginal(GP(x), Float64[], theta, noise)
        @test_throws Offgrad.Error marginal(GP(x), y, theta, Float64[])
        @test_throws Offgrad.Error predict(GP(x), [1.0, 2.0], y, theta, noise)
        @test_throws "matern99" marginal(GP(x; kernel = "matern99"), y, theta, noise)
        @test_throws "backend" GP(x; backend = "abacus")
        @test_throws "members disagree" solve(ODE(DECAY), ones(2, 2), 0, ts, rates)
        @test_throws "y_adjoint" pullback(ODE(DECAY), ones(2, 3, 4), y0, 0, ts, rates)
        @test_throws "rtol" ODE(DECAY; rtol = 0)
        @test_throws "method" ODE(DECAY; method = "euler")
    end

    foreach(include, ["term.jl", "gp_forms.jl", "laplace.jl", "glm.jl", "ensemble.jl", "differentiable.jl", "memory.jl"])
end
