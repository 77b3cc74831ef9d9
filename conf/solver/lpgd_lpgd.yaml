_target_: proxlab.solvers.lpgd_lpgd.LPGDLPGD
depth: ${depth}
start: pinv # or zero
inner_depth: 50
inner_weights: per_layer # or fixed, shared
weights: auto # free, coupled, step or convolution
lam_range: null # [low,high] trains one network for every lam between them
training:
  _target_: proxlab.training.layerwise.Layerwise
  evaluations: 250 # of the gradient, for each rung
  signals: 1500 # a subset of a larger training split; a smaller one is filled up with mixtures
  seed: ${seed}
