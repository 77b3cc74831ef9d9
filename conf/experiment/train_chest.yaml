# @package _global_
# The recipe of the shipped model `chest`. Its model card names the collections that data.path should hold.
defaults:
  - /published/without_test_patients
  - override /data: ct_images
  - override /solver: ffpn

data:
  val_share: 0.12
  test_share: 0.03
solver:
  training: {epochs: 9, steps: 1000, lr: 2e-3}
