defaults: [lista, _self_]

_target_: proxlab.solvers.tv.lpgd_lpgd.LPGDLPGD
inner_depth: 50
inner_weights: per_layer # or fixed, shared
weights: auto # free, coupled, step or convolution
training:
  evaluations: 250
  signals: 1500
