_target_: proxlab.solvers.deepinv.any_model.AnyModel
depth: 1
network: # any model of deepinv, with its arguments
  _target_: deepinv.models.DnCNN
training:
  _target_: proxlab.training.direct.DirectTraining
  epochs: 4
  steps: 500 # an epoch
  batch_size: 2
  lr: 1e-3
  optimiser: muon # or adam
  vary: false # true adds other views and noise, as for ffpn
