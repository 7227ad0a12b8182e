"""MuJoCo's step for one model, written in scalars so that it can be traced into vector code.

Each stage has a file or a package, under MuJoCo's own name. `forward.step` is the place to start.

Spatial vectors are (angular, linear), in the world's axes, about the origin of their own tree: a
point that moves with its root, so that float32 is as exact far from the world's origin as near it.
"""
