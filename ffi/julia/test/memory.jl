# Each GP here holds megabytes in the library, of which the collector sees nothing.
@testset "dropped objects give their memory back in time" begin
    fit(context, i) = marginal(GP(range(0, i; length = 1200); kernel = "exp_quad", context), ones(1200), [1, 1], 1).value

    context = Offgrad.Context()
    fit(context, 1)
    each = Offgrad.counter(context, "peak_bytes")
    foreach(i -> fit(context, i), 1:3Offgrad.COLLECTION_BYTES÷each)
    @test Offgrad.counter(context, "peak_bytes") < Offgrad.COLLECTION_BYTES + 3each

    tight = Offgrad.Context(memory_budget = 2each)
    @test all(i -> isfinite(fit(tight, i)), 1:5)
    @test_throws "budget" fit(Offgrad.Context(memory_budget = "1M"), 1)
end
