# The other TV networks build on this file.
_target_: proxlab.solvers.tv.ista.LISTA
depth: ${depth}
start: pinv # or zero
layers: adaptive # past the seventh, they keep the optimum fixed; or plain, the paper's
weights: auto # free, coupled or step
lam_range: null # [low,high] trains one network for every lam between them
training:
  _target_: proxlab.training.layerwise.Layerwise
  evaluations: 400 # of the gradient, for each rung
  signals: 3000 # a subset of a larger training split; a smaller one is filled up with mixtures
  seed: ${seed}
