_target_: proxlab.solvers.tv.lpgd_lpgd.InexactPGD
depth: ${depth}
start: pinv # or zero
inner_depth: 50
