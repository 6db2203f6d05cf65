@testset "ensembles" begin
    source = """
    real seen_lpdf(real z, vector y, real sigma, real weight) { return weight * normal_lpdf(z | y[1], sigma); }
    vector absorbed(int cmt, real amt, real fraction) { return [fraction * amt]'; }
    vector start(vector y0, real k) { return k * y0; }
    vector low(real t, vector y, real level) { return [level - y[1]]'; }
    vector refill(int i, real t, vector y) { return [1]'; }
    vector table(real t, vector y, array[,] real c) { return [c[1, 3], c[2, 1]]'; }
    vector decay(real t, vector y, real k) { return -k * y; }
    """
    ode(; options...) = ODE(source; rtol = 1e-10, options...)

    @testset "ragged times, and an observation model with data for each record" begin
        ts, z, weight, k = [1.0, 2.0, 0.5], [0.5, 0.3, 0.8], [1, 2, 3], [0.5, 0.7]
        e = Ensemble(ode(observation_model = :seen_lpdf), 0, ts; counts = [2, 1], observations = z,
            data = (weight = PerRecord(weight),))
        exact(k, sigma) = sum(weight .* (-((z - exp.(-k[[1, 1, 2]] .* ts)) / sigma) .^ 2 / 2 .- log(2π * sigma^2) / 2))
        r = log_likelihood(e, [1], (; k, sigma = 0.3); statistics = true)
        @test r.value ≈ exact(k, 0.3)
        @test r.d_theta.k ≈ differences(v -> exact(v, 0.3), k) rtol = 1e-6
        @test r.d_theta.sigma ≈ differences(v -> exact(k, v), 0.3) rtol = 1e-6
        @test all(isnan, r.statistics.failure_time)
        @test solve(e, [1], (; k, sigma = 0.3)).y ≈ exp.(-k[[1, 1, 2]] .* ts)'
        @test Offgrad.is_exact(e, [1], k)
        r = log_likelihood(e, [1], (k = [0.5, NaN], sigma = 0.3))
        @test (r.value, r.ok) == (-Inf, [true, false])
        @test occursin("member 2", r.message)
        @test_throws "needs (3 records)" Ensemble(e.ode, 0, ts; counts = [2, 1], observations = z[1:2])
        of_one(observations, weight) = log_likelihood(Ensemble(e.ode, 0, [1, 2, 3]; observations, data = (; weight)), [1], (; k, sigma = 0.3))
        @test_throws "observations is for one member, but needs last axes of (3 times, 2 members)" of_one(z, 1)
        @test_throws "weight is for one member" of_one([z z], PerRecord(weight))
    end

    @testset "data for each member" begin
        @test solve(Ensemble(ode(), 0, [1, 2]; data = (k = [0.5, 1, 2],)), [1]).y[1, :, :] ≈ exp.(-[1, 2] * [0.5 1 2])
        @test_throws "k has 3" Ensemble(ode(), [0, 0], [1, 2]; data = (k = [0.5, 1, 2],))
    end

    @testset "doses" begin
        at_one(doses; data = (;), options...) = only(solve(Ensemble(ode(; options...), 0, [1]; doses, data), [0], 0.2).y)
        @test at_one(Doses([0], 100)) ≈ 100exp(-0.2)
        @test at_one(Doses([0], 100; dur = 4)) ≈ 125(1 - exp(-0.2))
        @test at_one(Doses([0], 100; ii = 12, ss = 1)) ≈ 100exp(-0.2) / (1 - exp(-2.4))
        @test at_one(Doses([0, 0.5], 100); dose_model = :absorbed, data = (fraction = PerDose([0.5, 0.1]),)) ≈
              50exp(-0.2) + 10exp(-0.1)
        @test_throws "so it needs doses" Ensemble(ode(dose_model = :absorbed), 0, [1])
    end

    @testset "an event, whose time moves" begin
        s = solve(Ensemble(ode(guard = :low, event = :refill), 0, [1]), [1], (k = 1, level = 0.5); sensitivities = true)
        @test only(s.y) ≈ 2exp(-1)
        @test only(s.dy_dtheta.level) ≈ -4exp(-1) rtol = 1e-7
    end

    @testset "one name in two functions" begin
        @test pullback(Ensemble(ode(initial_state = :start), 0, [1]), [1], [3], 0.5).d_theta ≈ 1.5exp(-0.5)
    end

    @testset "outputs, accumulators, tolerances and the indices of an array" begin
        e = Ensemble(ode(rhs = :table, outputs = [2], accumulators = [2], atol = [1e-9, 1e-9]), 0, [1, 3])
        s = solve(e, [0, 0], [1 2 3; 4 5 6]; sensitivities = :c)
        @test s.y[:] ≈ [4, 8]
        @test s.dy_dtheta[1, :, :, 2, 1] ≈ [0 0 0; 2 0 0]
        @test s.dy_dy0 === nothing
    end
end
