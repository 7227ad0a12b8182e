"""Finding contacts. `driver` is the place to start.

`pairs` lists the geoms that can collide. `bounds`, `terrain` and `gap` rule out those that are
apart. `narrow_phase` gives the rest to a collider in lanes (`primitive`, `box`, `mesh`, `hfield`)
or to MuJoCo C (`native`), and `contact_list` holds the result.
"""
