# @package _global_
# The MCC on the Helsinki challenge's teaching discs in data.path, against the arc. docs/htc.md has the method.
defaults:
  - override /data: htc
  - override /solver: ffpn_htc

model: ${oc.select:solver.default_model,null}
train: false
data:
  path: ???
  starts: 8
hydra:
  sweeper:
    params:
      data.discs: ta,others
      data.arc: 90,80,70,60,50,40,30
