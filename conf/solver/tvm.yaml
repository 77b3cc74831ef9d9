_target_: proxlab.solvers.ct.tvm.TVMinimisation
depth: ${depth}
default_depth: 250
weight: null # the bound on the misfit, over the norm of the noise; null tunes it
penalty: null # ADMM's; null tunes it
