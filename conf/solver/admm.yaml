_target_: proxlab.solvers.tv.admm.ADMM
depth: ${depth}
start: pinv # or zero
penalty: 2.0 # β over the mean eigenvalue of AᵀA
