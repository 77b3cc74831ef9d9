_target_: toys.Signals
lam: ${lam}
path: null
