# @package _global_
# The recipe of the shipped model `ellipses`.
defaults:
  - override /data: ellipses
  - override /solver: ffpn

solver:
  training: {epochs: 16, steps: 1000, lr: 2e-3}
