_target_: proxlab.solvers.imaging.ffpn.FFPN
depth: ${depth}
default_depth: 100
tol: 3e-4 # an image stops at this relative step; 0 never stops
anderson: 5 # steps remembered; 0 is the plain iteration
regulariser: unet # or lipschitz, which provably converges
training:
  _target_: proxlab.training.pool.PoolTraining
  epochs: 4
  steps: 500 # an epoch
  batch_size: 4
  lr: 3e-3
