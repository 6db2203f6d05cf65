"""Nested lists of random numbers, for a model's data and parameters."""


def uniform_from(source):
    """uniform(low, high, *dims), which draws from a random.Random."""

    def uniform(low, high, *dims):
        if not dims:
            return source.uniform(low, high)
        return [uniform(low, high, *dims[1:]) for _ in range(dims[0])]

    return uniform
