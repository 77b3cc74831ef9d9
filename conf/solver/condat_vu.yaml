_target_: proxlab.solvers.tv.condat_vu.CondatVu
depth: ${depth}
start: pinv # or zero
dual_step: null # σ over ‖A‖², from which the primal step follows; null tunes it
