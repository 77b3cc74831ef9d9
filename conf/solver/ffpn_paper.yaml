_target_: proxlab.solvers.imaging.ffpn_paper.FFPNPaper
depth: ${depth}
default_depth: 101
tol: 1e-5 # an image stops at this relative step; 0 never stops
regulariser: ${oc.select:published.regulariser,ellipses} # lodopab, or identity for a classic feasibility method
projection: drop # block, cyclic (one ray a step), cyclic_views or cyclic_sweeps
training:
  _target_: proxlab.training.fixed_point.FixedPointTraining
  gradient: jacobian_free # or implicit
  epochs: 1
  steps: 20 # an epoch
  batch_size: 2
  lr: 1e-4
