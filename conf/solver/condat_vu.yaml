_target_: proxlab.solvers.tv.condat_vu.CondatVu
depth: ${depth}
start: pinv # or zero
dual_step: 0.125 # σ over ‖A‖²
