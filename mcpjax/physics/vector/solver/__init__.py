"""Solving the constraints. `solve` is the place to start, and `newton` has the iteration.

`problem` gathers the mass matrix and the constraints (`terms`, `contacts`, `contact_jacobian`),
`cones` has their force laws, and `tiles` the linear algebra. `noslip` is MuJoCo's pass after them.
"""
