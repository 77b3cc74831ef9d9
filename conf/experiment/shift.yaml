# @package _global_
# Networks trained at an SNR of 1 dB with 2 non-zeros, tested elsewhere.
depth: 5
probes:
  shift_noise:
    _target_: proxlab.runner.tv_probes.shift
    key: snr
    values: [-10, -5, 1, 5, 10, 20, 30]
  shift_sparsity:
    _target_: proxlab.runner.tv_probes.shift
    key: nonzeros
    values: [1, 2, 3, 4, 5, 6, 7, 8]
hydra:
  sweeper:
    params:
      solver: apgd,lista,lista_analysis,lpgd_taut,lpgd_lpgd
      lam: 0.1,0.8
