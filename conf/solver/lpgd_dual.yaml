defaults: [lista, _self_]

_target_: proxlab.solvers.tv.dual_pgd.LPGDDual
start: pinv # a dual solver has no other
