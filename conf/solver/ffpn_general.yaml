_target_: proxlab.solvers.ct.any_scan.AnyScanFFPN
depth: ${depth}
default_depth: 150
tol: 5e-4 # an image stops at this relative step; 0 never stops
anderson: 5 # steps remembered; 0 is the plain iteration
widths: [32, 64, 96] # channels at a half, a quarter and an eighth of the resolution
training:
  _target_: proxlab.training.scanner_pool.ScannerPoolTraining
  epochs: 4
  steps: 640 # an epoch
  batch_size: 1 # new images a step; five times as many train
  lr: 2e-3
