_target_: proxlab.solvers.pgd.LPGDTaut
depth: ${depth}
start: pinv # or zero
weights: auto # free, coupled, step or convolution
lam_range: null # [low,high] trains one network for every lam between them
training:
  _target_: proxlab.training.layerwise.Layerwise
  iterations: 200 # of L-BFGS, for each rung
  max_signals: 4000
