defaults: [lista, _self_]

_target_: proxlab.solvers.tv.condat_vu.AnalysisLISTA
dual_step: 0.125 # σ over ‖A‖², before training; null tunes it
