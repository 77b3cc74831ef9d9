_target_: proxlab.solvers.ct.htc.DiscFFPN
depth: ${depth}
default_depth: 100
default_model: htc # what experiment=htc scores
tol: 5e-4 # an image stops at this relative step; 0 never stops
anderson: 0 # steps remembered; 0 is the plain iteration
mirror: true # each step is the mean over the image and its mirror image
widths: [32, 64, 96, 96] # channels at 1/2 to 1/16 of the resolution, which is 128²
training:
  _target_: proxlab.training.disc_pool.DiscPoolTraining
  epochs: 1
  steps: 640 # an epoch
  batch_size: 1 # new discs a step; five times as many train
  lr: 2e-3
