# @package _global_
# Does learning pay on blurred 512² photographs? `make bench-photographs` gives it a folder of eight.
defaults:
  - override /data: images

lam: 0.001
depth: ${oc.select:solver.default_depth,12}
data:
  path: ???
  n: 8
  size: 512

hydra:
  sweeper:
    params:
      solver: exact,apgd,admm,nested_admm,lpgd_lpgd
