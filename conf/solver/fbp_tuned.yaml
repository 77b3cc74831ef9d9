defaults:
  - fbp
  - _self_
cutoff: null
