_target_: proxlab.solvers.pgd.LPGDTaut
depth: ${depth}
start: pinv # or zero
weights: auto # free, coupled, step or convolution
lam_range: null # [low,high] trains one network for every lam between them
training:
  _target_: proxlab.training.layerwise.Layerwise
  evaluations: 400 # of the gradient, for each rung
  signals: 3000 # a subset of a larger training split; a smaller one is filled up with mixtures
  seed: ${seed}
