# The fair rival of lpgd_any_lam: the same budget, spent on one lam.
defaults: [lpgd_any_lam, _self_]

lam_range: null
