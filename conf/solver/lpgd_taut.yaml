defaults: [lista, _self_]

_target_: proxlab.solvers.tv.pgd.LPGDTaut
weights: auto # free, coupled, step or convolution
