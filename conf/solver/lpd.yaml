_target_: proxlab.solvers.deepinv.lpd.LearnedPrimalDual
depth: ${depth}
default_depth: 8
width: 32 # channels inside a block
training:
  _target_: proxlab.training.direct.DirectTraining
  epochs: 4
  steps: 500 # an epoch
  batch_size: 1
  lr: 4e-3
  optimiser: muon # or adam
  vary: false # true adds other views and noise, as for ffpn
