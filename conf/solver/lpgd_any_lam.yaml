defaults: [lpgd_taut, _self_]

default_depth: 10
lam_range: [0.05, 0.9]
training:
  evaluations: 800
  signals: 5000
