defaults:
  - shrink
  - _self_

training:
  _target_: toys.NoisyAdam
  epochs: 4
  diverge: false
