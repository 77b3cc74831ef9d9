defaults: [lista, _self_]

_target_: proxlab.solvers.pgd.LPGDTaut
weights: auto # free, coupled, step or convolution
