# @package _global_
# The recipe of the shipped model `htc`. It trains on generated discs alone.
defaults:
  - override /data: htc
  - override /solver: ffpn_htc

data:
  arc: 30
  n_val: 2
  n_test: 2
solver:
  training:
    epochs: 1_000_000 # the clock ends it
    steps: 1280
    lr: 3e-3
trainer:
  max_time: "00:01:00:00"
  log_every_n_steps: 10
