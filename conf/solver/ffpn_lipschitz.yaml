# Convergence is proven for the plain iteration.
defaults:
  - ffpn
  - _self_
regulariser: lipschitz
anderson: 0
tol: 3e-5
default_depth: 500
training:
  epochs: 2
  lr: 1e-2
