_target_: proxlab.solvers.imaging.ffpn_paper.Unrolled
depth: ${depth}
default_depth: ${oc.select:published.unrolled_depth,20}
regulariser: ${oc.select:published.regulariser,ellipses} # or lodopab
projection: drop # block, cyclic (one ray a step), cyclic_views or cyclic_sweeps
training:
  _target_: proxlab.training.unrolled.UnrolledTraining
  epochs: 1
  steps: 40 # an epoch
  batch_size: 1
  lr: 3e-4
