"""The compiled update: phases that each train a layer, or a generation of an evolution."""
