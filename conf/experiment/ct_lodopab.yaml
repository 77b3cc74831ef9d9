# @package _global_
# The same comparison on LoDoPaB-CT, which `make lodopab` downloads. Set data.path if it lies elsewhere.
defaults:
  - /published: lodopab
  - override /data: lodopab
  - override /solver: ffpn

data:
  n_val: 4
  n_test: 8
probes:
  training_memory:
    _target_: proxlab.runner.ct_probes.training_memory
hydra:
  sweeper:
    params:
      solver: fbp,fbp_tuned,tvs,tvm,tv,unrolled,ffpn_paper,ffpn
