_target_: proxlab.solvers.deepinv.pnp.PlugAndPlay
depth: ${depth}
default_depth: 16
width: 32 # channels at full resolution
blocks: 1 # residual blocks at each scale
sigma: null # the noise that the last step removes; null tunes it
weight: null # of the denoiser against the data; null tunes it
training:
  _target_: proxlab.training.direct.DenoiserTraining
  epochs: 2
  steps: 1000 # an epoch
  batch_size: 2
  lr: 4e-3
  optimiser: muon # or adam
