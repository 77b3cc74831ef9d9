# @package _global_
# The recipe of the shipped model `general`. Its model card names what data.path should hold.
defaults:
  - /published/without_test_patients
  - override /data: mixed
  - override /solver: ffpn_general

data:
  size: 128
  views: 30
solver:
  training: {epochs: 1000, steps: 480, batch_size: 1, lr: 2e-3}
trainer:
  max_time: "00:01:00:00"
  log_every_n_steps: 10
