# @package _global_
# The model beside FBP and TV on the discs tb to td. TV is slow at 560², so there are few arcs and starts.
defaults:
  - override /data: htc
  - override /solver: ffpn_htc

model: ${oc.select:solver.default_model,null}
train: false
data:
  path: ???
  starts: 2
hydra:
  sweeper:
    params:
      solver: fbp_tuned,tv,ffpn_htc
      data.arc: 90,60,30
