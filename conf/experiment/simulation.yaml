# @package _global_
# Gap against depth for algorithms and their networks, at k = 8.
hydra:
  sweeper:
    params:
      solver: exact,ista,fista,pgd,apgd,lista,lista_analysis,lpgd_taut,lpgd_lpgd,lista_plain,lpgd_taut_plain,lpgd_lpgd_plain
      lam: 0.1,0.8
