# @package _global_
# The recipe of a model for the Helsinki challenge, for a GPU. It trains on generated discs alone.
defaults:
  - override /data: htc
  - override /solver: ffpn_htc

data:
  arc: 30
solver:
  training: {epochs: 16, steps: 1280, batch_size: 4, lr: 1.5e-3}
trainer:
  log_every_n_steps: 10
