"""The stages of a collision with a height field, which `colliders` puts together.

MuJoCo C cuts the field into upright triangular prisms (`grid`), and collides the geom with each as
if it stood alone (`hits`). A hit whose normal could not occur on the whole surface is moved onto
the prism's top, or dropped (`seams`). Where faces or edges lie flat on each other, one hit becomes
several contacts (`manifold`).

Everything here is along the field's axes, and is measured from the geom's centre.
"""
