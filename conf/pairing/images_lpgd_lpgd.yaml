# @package solver
_target_: proxlab.solvers.tv.image_lpgd.ImageLPGD
default_depth: 11
start: zero # no effect: the first layer is a damped inverse of the blur
layers: adaptive # or plain
weights: auto # or step, which learns no filter
inner_depth: 24 # dual steps a layer
inner_weights: per_layer # or fixed
training:
  _target_: proxlab.training.patches.OnPatches
  evaluations: 100
  signals: 24 # patches
  patch_pixels: 4096 # 64² or 16³
