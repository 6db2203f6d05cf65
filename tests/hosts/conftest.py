"""Gives JAX two CPU devices, for shards and parallel chains."""

import jax

jax.config.update("jax_num_cpu_devices", 2)
