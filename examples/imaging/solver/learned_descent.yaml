_target_: learned_descent.LearnedDescent
depth: ${depth}
default_depth: 3
training:
  _target_: proxlab.training.unrolled.UnrolledTraining
  epochs: 1
  steps: 200 # an epoch
  batch_size: 4
  lr: 3e-3
