_target_: proxlab.solvers.imaging.tv.TV
depth: ${depth}
default_depth: 300
weight: null # null tunes it
tol: 1e-4 # an image stops at this relative step; 0 never stops
