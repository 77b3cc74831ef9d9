_target_: proxlab.solvers.deepinv.unet.UNet
depth: 1
width: 32 # channels at full resolution
scales: 4
batch_norm: true
training:
  _target_: proxlab.training.direct.DirectTraining
  epochs: 4
  steps: 500 # an epoch
  batch_size: 2
  lr: 4e-3
  optimiser: muon # or adam
  vary: false # true adds other views and noise, as for ffpn
