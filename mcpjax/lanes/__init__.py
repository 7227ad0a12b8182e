"""Scalar Python, traced into vector code in which each lane works on a row of its own.

`values` has the arithmetic, `control` the loops and branches, and `memory` what outlives them.
`foreign` calls into C, and `cpu` compiles a traced function into one that JAX can call. `dense` and
`lowering` use the same means to speed up training. Nothing here knows any physics.
"""
