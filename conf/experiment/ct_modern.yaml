# @package _global_
# ffpn against deepinv's networks, each trained for the same time. docs/baselines.md has the method.
defaults:
  - override /data: ellipses
  - override /solver: ffpn

solver:
  training:
    epochs: 1_000_000 # the clock ends it
    lr: 4e-3 # each solver's choice on validation data
trainer:
  max_time: "00:00:10:00"
probes:
  shift_scans:
    _target_: proxlab.runner.ct_probes.shift_scans
    # The first and last of each lie outside what ffpn varies in its training.
    views: [10, 20, 30, 60, 120]
    noise: [0.001, 0.005, 0.015, 0.03, 0.06]
hydra:
  sweeper:
    params:
      solver: unet,lpd,pnp,ffpn
