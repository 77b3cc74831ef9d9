_target_: proxlab.solvers.ct.htc.DiscFFPN
depth: ${depth}
default_depth: 100
default_model: outputs/weights-htc/model.ckpt # what experiment=htc scores; `make weights-htc` trains it
tol: 5e-4 # an image stops at this relative step; 0 never stops
anderson: 0 # steps remembered; 0 is the plain iteration
mirror: true # each step is the mean over the image and its mirror image
widths: [48, 96, 128, 128, 96] # channels at 1/2 to 1/32 of the resolution, which is 256²
training:
  _target_: proxlab.training.disc_pool.DiscPoolTraining
  epochs: 1
  steps: 640 # an epoch
  batch_size: 1 # new discs a step; five times as many train
  lr: 2e-3
