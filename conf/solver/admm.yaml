_target_: proxlab.solvers.tv.admm.ADMM
depth: ${depth}
start: pinv # or zero
penalty: null # β over the mean eigenvalue of AᵀA; null tunes it
